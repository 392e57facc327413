// Limits: real use fits below each, and what lies past one is refused quickly, under a cap on memory and time.

#include "device.h"
#include "sessions.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/resource.h>

enum { MAX_PARTS = 1 << 20, MAX_SPACES = 4096 };

// The cap is on what the process may write to, which shared memory does not count against.
static void cap(rlim_t mebibytes, rlim_t cpu_seconds) {
#ifdef __SANITIZE_ADDRESS__
    (void)mebibytes; // Its shadow memory is terabytes.
#else
    CHECK_EQ(setrlimit(RLIMIT_DATA, &(struct rlimit){mebibytes * MIB, mebibytes * MIB}), 0);
#endif
    CHECK_EQ(setrlimit(RLIMIT_CPU, &(struct rlimit){cpu_seconds, cpu_seconds}), 0);
}

static void allow_descriptors(rlim_t count) {
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, count}), 0);
}

static size_t open_descriptors(void) {
    glob_t found;
    CHECK_EQ(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

CASE(a_message_past_the_limit_or_past_the_memory_is_refused, EACH_TRANSPORT, FAULT) {
    cap(256, 5);
    fmq_transport *transport = test_transport();
    CHECK_ERROR(try_allocation(transport, (1ull << 40) + 1, FMQ_WAIT_FOREVER), FMQ_ERROR_LIMIT, "1099511627776");
    CHECK_ERROR(try_allocation(transport, SIZE_MAX, FMQ_WAIT_FOREVER), FMQ_ERROR_LIMIT, "1099511627776");
#ifndef __SANITIZE_ADDRESS__
    CHECK_ERROR(try_allocation(transport, 1ull << 39, FMQ_WAIT_FOREVER), FMQ_ERROR_NO_MEMORY, "549755813888");
#endif
    fmq_region *region;
    CHECK_ERROR(fmq_region_new(transport, (1ull << 40) + 1, NULL, NULL, NULL, &region), FMQ_ERROR_INVALID,
                "1099511627776");
    if (test_on_shmem())
        CHECK_ERROR(fmq_region_new(transport, 1ull << 40, NULL, NULL, NULL, &region), FMQ_ERROR_NO_MEMORY,
                    "room for only");
    CHECK_OK(try_allocation(transport, MIB, FMQ_WAIT_FOREVER));
    fmq_transport_free(transport);
}

CASE(a_frame_may_have_50000_parts_and_not_over_a_million, EACH_TRANSPORT, FAULT) {
    enum { FRAME_PARTS = 50000 };
    cap(768, 20);
    struct link link = link_open("push", "pull");
    fmq_message **parts = calloc(MAX_PARTS + 1, sizeof *parts);
    for (size_t at = 0; at < FRAME_PARTS; at++)
        parts[at] = pattern_message(link.transport, 8 + at % 200, at);
    CHECK_ERROR(fmq_channel_send_parts(link.bound, parts, MAX_PARTS + 1, PATIENCE_MS), FMQ_ERROR_LIMIT, "1048576");
    CHECK_OK(fmq_channel_send_parts(link.bound, parts, FRAME_PARTS, PATIENCE_MS));
    for (size_t at = 0; at < FRAME_PARTS; at++) {
        CHECK_OK(fmq_channel_receive(link.connected, parts[at], PATIENCE_MS));
        CHECK_PATTERN(parts[at], 8 + at % 200, at);
        CHECK_EQ(fmq_message_has_more(parts[at]), at + 1 < FRAME_PARTS);
        fmq_message_free(parts[at]);
    }
    free(parts), link_close(link);
}

CASE(hundreds_of_peers_cost_the_stated_descriptors_and_the_limit_is_a_clear_error, EACH_TRANSPORT, FAULT) {
    enum { PEERS = 200, DESCRIPTORS = 1024, SPARE = 16 };
    cap(768, 20), allow_descriptors(DESCRIPTORS);
    fmq_transport *transport = test_transport();
    fmq_channel *input = test_bind(transport, "pull", "data"), *outputs[DESCRIPTORS];
    size_t before = open_descriptors(), count = 0;
    for (; count < PEERS; count++)
        pattern_send(outputs[count] = test_connect(transport, "push", "data"), KIB, 1);
    for (size_t at = 0; at < PEERS; at++)
        pattern_expect(input, KIB, 1);
    // One for the channel, or two on zeromq, and one at each end of the link.
    CHECK_EVENTUALLY(open_descriptors() <= before + (test_on_shmem() ? 3 : 4) * PEERS + SPARE);

    fmq_result result;
    while ((result = fmq_channel_new(transport, "more", "push", &outputs[count])) == FMQ_OK)
        count++;
    CHECK_ERROR(result, FMQ_ERROR_LIMIT, "ulimit -n");
    while (count > PEERS)
        fmq_channel_free(outputs[--count]);
    pattern_send(outputs[0], KIB, 2);
    pattern_expect(input, KIB, 2);
    while (count > 0)
        fmq_channel_free(outputs[--count]);
    fmq_channel_free(input), fmq_transport_free(transport);
}

// Each transport is a member, as it would be in a process of its own.
CASE(a_member_past_the_limit_of_a_session_is_refused, SHMEM_ONLY, FAULT) {
    enum { MAX_MEMBERS = 4096 };
    cap(256, 10);
    fmq_transport *first = test_transport(), *refused;
    // Real members would take 30,000 descriptors, so this holds their signs of life: see session/files.rs.
    int control = open(test_format("/dev/shm/fmq_%08x_control", test_shmid()), O_RDWR);
    struct flock signs = {.l_type = F_WRLCK, .l_start = (1ll << 33) + 1, .l_len = MAX_MEMBERS - 1};
    CHECK_EQ(fcntl(control, F_OFD_SETLK, &signs), 0);
    CHECK_ERROR(shmem_try((const char *[]){NULL}, &refused), FMQ_ERROR_LIMIT, "limit of 4096 transports");
    close(control);
    fmq_transport_free(test_transport()), fmq_transport_free(first);
}

// A region that lasts keeps its place in the session, and needs no thread once it is freed.
static fmq_result add_lasting_region(const fmq_transport *transport, unsigned id) {
    fmq_config *options;
    fmq_region *region = NULL;
    CHECK_OK(fmq_config_new(&options));
    CHECK_OK(fmq_config_set_uint(options, "id", id));
    CHECK_OK(fmq_config_set_bool(options, "removeOnDestruction", false));
    fmq_result result = fmq_region_new(transport, KIB, options, NULL, NULL, &region);
    fmq_region_free(region), fmq_config_free(options);
    return result;
}

CASE(a_region_past_the_limit_of_a_session_is_refused, SHMEM_ONLY, .timeout_s = 120, FAULT) {
    cap(256, 60);
    fmq_transport *transport = test_transport();
    for (unsigned id = 1; id < MAX_SPACES; id++)
        CHECK_OK(add_lasting_region(transport, id));
    CHECK_ERROR(add_lasting_region(transport, MAX_SPACES), FMQ_ERROR_LIMIT, "limit of 4096 segments and regions");
    CHECK_OK(try_allocation(transport, MIB, FMQ_WAIT_FOREVER));
    fmq_transport_free(transport);
    CHECK_OK(fmq_session_remove(test_shmid(), false));
}

static void expect_refusal_of(const char *file, const char *cause) {
    CHECK_EQ(child_wait(DEVICE("--mq-config", file)), 1);
    CHECK_CONTAINS(device_output(), cause);
}

static const char *file_of(const char *start, const char *middle, size_t times, const char *end) {
    FILE *file = fopen("large.json", "w");
    CHECK(file && fputs(start, file) >= 0);
    while (times-- > 0)
        fputs(middle, file);
    CHECK(fputs(end, file) >= 0 && fclose(file) == 0);
    return "large.json";
}

CASE(a_configuration_that_is_too_large_or_too_deep_is_refused, ONCE, FAULT) {
    cap(256, 10);
    expect_refusal_of("/dev/zero", "limit of 16 MiB");
    expect_refusal_of(file_of("", "[", MIB, ""), "nested over 512 levels");
    expect_refusal_of(file_of("", "{\"a\":", 100000, "1"), "nested over 512 levels");
    const char *device = "{\"fairMQOptions\": {\"devices\": [{\"id\": \"sink1\", \"channels\": [";
    expect_refusal_of(file_of(device, "", 0, "{\"name\": \"a\", \"numSockets\": 1000000000}]}]}}"), "65535");
    expect_refusal_of(file_of(test_format("%s{\"name\": \"a\", \"sockets\": [", device), "{},", 65536, "]}]}]}}"),
                      "65535");
    CHECK_EQ(child_wait(DEVICE("--channel-config", "a:numSockets=2", "b:numSockets=65535")), 1);
    CHECK_CONTAINS(device_output(), "at most 65535 sub-channels");
}
