// What a device of calls.py is to do, and the numbering and counting that the compiled ones share.

#ifndef JOB_H
#define JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum role { SOURCE, ON_DATA, POLLER, ALLOCATOR };

// The numbers in the environment variable JOB, in this order. `Job` in calls.py explains them.
extern struct job { int role, size, largest, parts, streams, threads, held_mib, replies, gaps, milliseconds; } job;

// Each part starts with one. A stream is a sub-channel of the source.
struct label {
    uint64_t stream, number;
};

// The streams take turns.
struct label next_label(void);

// Checks the last part of a message that came on a sub-channel, and counts it. False once the rate is printed.
bool tally(const struct label *label, size_t size, size_t parts, size_t sub_channel);

double now_s(void);
__attribute__((noreturn)) void fail(const char *cause);

#ifdef __cplusplus
}
#endif

#endif
