// The workloads, each a row of processes with a link between each two neighbours.

#ifndef WORKLOADS_H
#define WORKLOADS_H

#include <stdatomic.h>
#include <stddef.h>

enum { MAX_PROCESSES = 4, ADDRESS_SIZE = 64 };

// What one process of a workload is told.
struct setting {
    size_t size;
    double warm_up_s;
    double measure_s;
    const char *upstream;   // The address to connect to, except in the first process.
    const char *downstream; // The address to bind, except in the last.
    atomic_bool *measured;  // Shared by the processes. It tells the first one to stop.
};

struct role {
    const char *name;
    void (*play)(const struct setting *);
};

struct workload {
    const char *name;
    struct role roles[MAX_PROCESSES + 1];
};

// Both lists end with a null name.
extern const struct workload WORKLOADS[];

#endif
