#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_STREAMS = 65536 };
static const double WARM_UP_S = 0.1;

struct job job;

void fail(const char *cause) {
    fprintf(stderr, "benchmark failed: %s\n", cause);
    _exit(EXIT_FAILURE);
}

__attribute__((constructor)) static void read_job(void) {
    const char *text = getenv("JOB");
    if (!text || sscanf(text, "%d %d %d %d %d %d %d %d %d %d", &job.role, &job.size, &job.largest, &job.parts,
                        &job.streams, &job.threads, &job.held_mib, &job.replies, &job.gaps, &job.milliseconds) != 10)
        fail("JOB must hold the ten numbers of job.h");
}

double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct label next_label(void) {
    static struct label next;
    struct label label = next;
    if (++next.stream == (uint64_t)job.streams)
        next = (struct label){0, next.number + 1};
    return label;
}

// Says when to be called again, or 0 for never.
static uint64_t read_clock(uint64_t count) {
    static double start_s;
    static uint64_t count_at_start;
    double now = now_s();
    if (count == 1) {
        puts("each stream has come");
        fflush(stdout);
        start_s = now;
    } else if (count_at_start == 0 && now - start_s >= WARM_UP_S) {
        count_at_start = count;
        start_s = now;
    } else if (count_at_start > 0 && now - start_s >= 1e-3 * job.milliseconds) {
        printf("{\"rate\": %f}\n", (double)(count - count_at_start) / (now - start_s));
        fflush(stdout);
        return 0;
    }
    return count + count / 64 + 1;
}

bool tally(const struct label *label, size_t size, size_t parts, size_t sub_channel) {
    static uint64_t expected[2 * MAX_STREAMS], count, next_reading = 1;
    static int streams_seen;
    if (size != (size_t)job.size || parts != (size_t)job.parts || label->stream >= MAX_STREAMS)
        fail("a message is not as it was sent");
    // A merger puts several streams on one sub-channel, and a splitter one on several.
    uint64_t *due = &expected[label->stream + sub_channel];
    if (job.gaps ? label->number < *due : label->number != *due)
        fail("a message is missing, repeated or out of order");
    streams_seen += *due == 0;
    *due = label->number + 1;
    return streams_seen < job.streams || ++count != next_reading || (next_reading = read_clock(count)) > 0;
}
