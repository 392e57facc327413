// One long round, in which three processes live on, with their channels, while their peers are killed again and again.
// Their memory and descriptors, and the session's files, are measured after each audit and must not grow.
//
// FMQ_SECONDS is its length. `make soak` runs a long one.

#include "chaos.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { SPARED = 2, WATCHED = SPARED + 1, FEWEST_SAMPLES = 12, MOST_SAMPLES = 1 << 18, REPORT_MS = 60000 };
enum { A = 1 << 0, B = 1 << 1, C = 1 << 2, D = 1 << 3, E = 1 << 4, F = 1 << 5 };

// A and B are spared. Between them they bind and connect each pattern, as senders and as receivers.
static const struct edge EDGES[MAX_EDGES] = {
    {PUSH_PULL, A, B | C | D, true, 50},  {PUSH_PULL, A | E | F, B, false, 3},
    {PUSH_PULL, C, A | D, true, 20},      {PAIR, B, E, false, 10},
    {PUB_SUB, B, A | C | F, true, 30},    {XPUB_XSUB, D, A | E, true, 10},
    {DEALER_ROUTER, B | C, A, false, 10}, {REQ_REP, A | F, B, false, 1},
};

// What is measured, and by how much it may rise: tables and heaps keep the size of their busiest moment.
enum measure { RSS, MAPPINGS, DESCRIPTORS, SHM_USE, SHM_FILES, MEASURES };
static const struct {
    const char *name;
    int64_t slack;
} MEASURE[MEASURES] = {
    [RSS] = {"KiB of private RSS", 256},    [MAPPINGS] = {"mappings", 8},
    [DESCRIPTORS] = {"descriptors", 3},     [SHM_USE] = {"KiB in /dev/shm, segments aside", 512},
    [SHM_FILES] = {"files in /dev/shm", 3},
};

static int64_t samples[WATCHED][MEASURES][MOST_SAMPLES];
static size_t sample_count;

static void lay_out(struct round *round, uint64_t *state) {
    (void)state;
    round->node_count = MAX_NODES, round->spared_nodes = SPARED, round->edge_count = MAX_EDGES;
    memcpy(round->edges, EDGES, sizeof EDGES);
}

static glob_t find(const char *pattern) {
    glob_t found;
    CHECK_EQ(glob(pattern, 0, NULL, &found), 0);
    return found;
}

static void measure_process(pid_t process, int64_t values[MEASURES]) {
    glob_t descriptors = find(test_format("/proc/%d/fd/*", process));
    values[DESCRIPTORS] = descriptors.gl_pathc;
    globfree(&descriptors);
    FILE *mappings = fopen(test_format("/proc/%d/smaps", process), "r");
    CHECK(mappings);
    int64_t kib;
    for (char line[512]; fgets(line, sizeof line, mappings);)
        if (sscanf(line, "Anonymous: %" SCNd64, &kib) == 1)
            values[RSS] += kib, values[MAPPINGS]++;
    fclose(mappings);
    CHECK(values[RSS] > 0);
}

// A segment fills up to its size, and the audit has just found all of it free.
static void measure_session(int64_t values[MEASURES]) {
    glob_t files = find(test_format("/dev/shm/fmq_%08x_*", test_shmid()));
    values[SHM_FILES] = files.gl_pathc;
    struct stat file;
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (!strstr(files.gl_pathv[i], "_segment_") && stat(files.gl_pathv[i], &file) == 0)
            values[SHM_USE] += file.st_blocks / 2;
    globfree(&files);
}

static void take_sample(void) {
    CHECK(sample_count < MOST_SAMPLES);
    for (unsigned watched = 0; watched < WATCHED; watched++) {
        int64_t values[MEASURES] = {0};
        measure_process(watched < SPARED ? round_process(watched) : round_keeper(), values);
        if (watched == SPARED)
            measure_session(values);
        for (enum measure measure = 0; measure < MEASURES; measure++)
            samples[watched][measure][sample_count] = values[measure];
    }
    sample_count++;
}

static int ascending(const void *left, const void *right) {
    return (*(const int64_t *)left > *(const int64_t *)right) - (*(const int64_t *)left < *(const int64_t *)right);
}

static int64_t median_of_quarter(int64_t *series, size_t quarter) {
    size_t length = sample_count / 4;
    qsort(series + quarter * length, length, sizeof *series, ascending);
    return series[quarter * length + length / 2];
}

// The first quarter is for warming up. The last is compared with the second.
static bool is_flat(const char *who, enum measure measure, int64_t *series) {
    int64_t medians[4];
    for (size_t quarter = 0; quarter < COUNT(medians); quarter++)
        medians[quarter] = median_of_quarter(series, quarter);
    bool is_flat = medians[3] <= medians[1] + MEASURE[measure].slack;
#ifdef __SANITIZE_ADDRESS__
    is_flat |= measure == RSS || measure == MAPPINGS; // The sanitizer's allocator holds freed memory back.
#endif
    printf("%-8s %7" PRId64 " %7" PRId64 " %7" PRId64 " %7" PRId64 "  %s%s\n", who, medians[0], medians[1], medians[2],
           medians[3], MEASURE[measure].name, is_flat ? "" : ": NOT FLAT");
    return is_flat;
}

CASE(survivors_stay_flat, SHMEM_ONLY, .kills = true, .timeout_s = 300) {
    int64_t start = test_now_ms(), end = start + 1000 * setting("FMQ_SECONDS", 0), next_report = start + REPORT_MS;
    uint64_t kills = 0;
    round_start(lay_out, setting("FMQ_SEED", 1));
    while (test_now_ms() < end || sample_count < FEWEST_SAMPLES) {
        kills += round_run_spell();
        take_sample();
        if (test_now_ms() >= next_report) {
            printf("minute %" PRId64 ": %" PRIu64 " kills\n", (next_report - start) / REPORT_MS, kills);
            next_report += REPORT_MS;
        }
    }
    printf("clean: %" PRIu64 " kills, %" PRIu64 " messages. The medians of each quarter:\n", kills, round_end());

    static const char *const NAMES[WATCHED] = {"node A", "node B", "keeper"};
    bool all_are_flat = true;
    for (unsigned watched = 0; watched < WATCHED; watched++)
        for (enum measure measure = RSS; measure <= DESCRIPTORS; measure++)
            all_are_flat &= is_flat(NAMES[watched], measure, samples[watched][measure]);
    for (enum measure measure = SHM_USE; measure < MEASURES; measure++)
        all_are_flat &= is_flat("session", measure, samples[SPARED][measure]);
    CHECK(all_are_flat);
}
