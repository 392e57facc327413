// shmem: a source, a forwarder and a sink at full speed, each killed at random moments and restarted.
//
// Messages have one to three parts of mixed sizes, some shared and some in a region. The segment is small, so that
// allocation is always taking memory back. FMQ_SEED replaces the seed.

#include "sessions.h"

#include <stdatomic.h>

enum { KILLS_PER_ROLE = 60, SEGMENT = 4 * MIB, BLOCKS = 64 };
enum role { SOURCE, FORWARDER, SINK, ROLES };

struct chain {
    const char *sending_type, *receiving_type;
    _Atomic uint64_t next_number; // Survives the source, so that no number is used twice.
    _Atomic uint64_t newest_at_sink;
    _Atomic bool is_stopping;
    _Atomic uint8_t times_seen[1 << 26];
};

struct header {
    uint64_t number, part_count;
};

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15u;
    return value ^ value >> 29;
}

static size_t body_size(uint64_t number) {
    static const size_t limits[] = {100, 100, KIB, KIB, KIB, 4 * KIB, 4 * KIB, 64 * KIB};
    return mix(number) % 16 == 0 ? KIB : 1 + mix(~number) % limits[mix(number) / 16 % COUNT(limits)];
}

static void mark_free(const fmq_block *blocks, size_t count, void *unused) {
    for (size_t i = 0; i < count && !unused; i++)
        CHECK(atomic_exchange((_Atomic bool *)blocks[i].hint, false));
}

// A block of the region if the number calls for one and one is free.
static fmq_message *new_body(const fmq_transport *transport, const fmq_region *region, uint64_t number) {
    static _Atomic bool is_out[BLOCKS];
    size_t block = mix(number) / 16 % BLOCKS;
    if (mix(number) % 16 != 0 || atomic_exchange(&is_out[block], true))
        return pattern_message(transport, body_size(number), number);
    fmq_message *body;
    CHECK_OK(fmq_message_new_block(region, (char *)fmq_region_data(region) + block * KIB, KIB, &is_out[block], &body));
    pattern_fill(fmq_message_data(body), KIB, number);
    return body;
}

static void source(void *argument) {
    struct chain *chain = argument;
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_bind(transport, chain->sending_type, "raw");
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, BLOCKS * KIB, NULL, mark_free, NULL, &region));
    while (!chain->is_stopping) {
        uint64_t number = ++chain->next_number;
        struct header header = {number, 1 + mix(number + 1) % 3};
        fmq_message *parts[] = {NULL, new_body(transport, region, number), empty_message()};
        CHECK_OK(fmq_message_new_from(transport, &header, sizeof header, &parts[0]));
        if (header.part_count == 3)
            CHECK_OK(fmq_message_share(parts[2], parts[1]));
        CHECK_OK(fmq_channel_send_parts(output, parts, header.part_count, PATIENCE_MS));
        for (size_t i = 0; i < COUNT(parts); i++)
            fmq_message_free(parts[i]);
    }
    pause();
}

static void forwarder(void *argument) {
    struct chain *chain = argument;
    fmq_transport *transport = test_transport();
    fmq_channel *input = test_connect(transport, chain->receiving_type, "raw");
    fmq_channel *output = test_connect(transport, chain->sending_type, "built");
    fmq_message *glimpse = empty_message();
    fmq_parts *parts;
    CHECK_OK(fmq_parts_new(&parts));
    for (;;) {
        CHECK_OK(fmq_channel_receive_parts(input, parts, FMQ_WAIT_FOREVER));
        CHECK_OK(fmq_message_share(glimpse, fmq_parts_messages(parts)[fmq_parts_count(parts) - 1]));
        CHECK_OK(fmq_channel_send_parts(output, fmq_parts_messages(parts), fmq_parts_count(parts), PATIENCE_MS));
        CHECK_OK(fmq_message_clear(glimpse));
    }
}

static void sink(void *argument) {
    struct chain *chain = argument;
    fmq_channel *input = test_bind(test_transport(), chain->receiving_type, "built");
    fmq_parts *parts;
    CHECK_OK(fmq_parts_new(&parts));
    for (;;) {
        CHECK_OK(fmq_channel_receive_parts(input, parts, FMQ_WAIT_FOREVER));
        fmq_message *const *part = fmq_parts_messages(parts);
        CHECK_EQ(fmq_message_size(part[0]), sizeof(struct header));
        struct header header = *(struct header *)fmq_message_data(part[0]);
        CHECK_EQ(fmq_parts_count(parts), header.part_count);
        for (size_t i = 1; i < header.part_count; i++)
            CHECK_PATTERN(part[i], body_size(header.number), header.number);
        CHECK(header.number < COUNT(chain->times_seen));
        CHECK_EQ(++chain->times_seen[header.number], 1);
        if (header.number > chain->newest_at_sink)
            chain->newest_at_sink = header.number;
    }
}

static void expect_fresh_data_at_sink(struct chain *chain) {
    uint64_t already_made = chain->next_number;
    CHECK_EVENTUALLY(chain->newest_at_sink > already_made);
}

static void kill_and_restart_each_role(const char *sending_type, const char *receiving_type) {
    static void (*const bodies[ROLES])(void *) = {source, forwarder, sink};
    uint64_t random = getenv("FMQ_SEED") ? strtoull(getenv("FMQ_SEED"), NULL, 0) : 1;
    fmq_transport *keeper = SHMEM("shm-segment-size", test_format("%d", SEGMENT));
    struct chain *chain = child_shared(sizeof *chain);
    chain->sending_type = sending_type, chain->receiving_type = receiving_type;
    pid_t children[ROLES];
    for (enum role role = 0; role < ROLES; role++)
        children[role] = child_start(bodies[role], chain);

    for (unsigned kill = 0; kill < KILLS_PER_ROLE * ROLES; kill++) {
        enum role role = kill % ROLES;
        expect_fresh_data_at_sink(chain);
        usleep((random = mix(random + kill)) % 5000);
        child_kill(children[role]);
        children[role] = child_start(bodies[role], chain);
    }
    expect_fresh_data_at_sink(chain);

    // With all three still alive, so that no clearing up after them can hide a leak.
    chain->is_stopping = true;
    CHECK_EVENTUALLY(chain->newest_at_sink == chain->next_number && free_memory() == SEGMENT);
    CHECK_OK(try_allocation(keeper, SEGMENT, PATIENCE_MS));
    printf("%d kills during %llu messages\n", KILLS_PER_ROLE * ROLES, (unsigned long long)chain->next_number);
    for (enum role role = 0; role < ROLES; role++)
        child_kill(children[role]);
    fmq_transport_free(keeper);
}

CASE(push_and_pull_survive_60_kills_of_each_role, SHMEM_ONLY, .kills = true, .timeout_s = 180, .labels = "faults") {
    kill_and_restart_each_role("push", "pull");
}

CASE(pairs_survive_60_kills_of_each_role, SHMEM_ONLY, .kills = true, .timeout_s = 180, .labels = "faults") {
    kill_and_restart_each_role("pair", "pair");
}
