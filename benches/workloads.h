// The workloads, each a row of stages with a link between each two neighbours.

#ifndef WORKLOADS_H
#define WORKLOADS_H

#include <stdatomic.h>
#include <stddef.h>

enum { MAX_ROLES = 3, ADDRESS_SIZE = 64 };

// What one process of a workload is told.
struct setting {
    size_t size;
    double warm_up_s;
    double measure_s;
    unsigned index;         // Among the processes of its stage.
    const char *upstream;   // The link to the stage before, if there is one.
    const char *downstream; // The link to the next stage.
    atomic_bool *measured;  // Shared by the processes. It tells the first stage to stop.
    atomic_uint *finished;  // How many processes have played their roles.
};

struct role {
    const char *name;
    void (*play)(const struct setting *);
    unsigned stages, processes; // So many stages in a row, each of so many processes.
};

struct workload {
    const char *name;
    struct role roles[MAX_ROLES + 1];
};

// Both lists end with a null name.
extern const struct workload WORKLOADS[];

#endif
