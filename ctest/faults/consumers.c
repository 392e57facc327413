// The ends of consumers and of region owners, for each pattern and whichever side binds.

#include "device.h"
#include "sessions.h"

#include <stdatomic.h>

enum { FRAMES = 12, HELD = 8, PART_SIZE = 16 * KIB, SEGMENT_SIZE = 4 * MIB };

struct consumer {
    const char *socket_type;
    bool binds;
    atomic_bool is_holding;
};

static fmq_channel *attach(const fmq_transport *transport, const char *socket_type, bool binds) {
    return (binds ? test_bind : test_connect)(transport, socket_type, "data");
}

static void hold_frames_and_copies(void *argument) {
    struct consumer *consumer = argument;
    fmq_channel *input = attach(test_transport(), consumer->socket_type, consumer->binds);
    for (size_t frames = 0; frames < HELD;) {
        fmq_message *part = receive_message(input);
        frames += !fmq_message_has_more(part);
        CHECK_OK(fmq_message_share(empty_message(), part));
    }
    consumer->is_holding = true;
    pause();
}

static void send_frame(fmq_channel *output, const fmq_region *region, uintptr_t number) {
    fmq_message *parts[2] = {pattern_message(fmq_channel_transport(output), PART_SIZE, number)};
    CHECK_OK(fmq_message_new_block(region, fmq_region_data(region), KIB, (void *)number, &parts[1]));
    CHECK_OK(fmq_channel_send_parts(output, parts, COUNT(parts), PATIENCE_MS));
    fmq_message_free(parts[0]), fmq_message_free(parts[1]);
}

static void lose_a_consumer(const char *sender_type, const char *receiver_type, bool receiver_binds) {
    printf("%s to %s, which %s\n", sender_type, receiver_type, receiver_binds ? "binds" : "connects");
    struct consumer *consumer = child_shared(sizeof *consumer);
    *consumer = (struct consumer){receiver_type, receiver_binds, false};
    pid_t child = child_start(hold_frames_and_copies, consumer);
    fmq_transport *transport = test_transport();
    fmq_channel *output = attach(transport, sender_type, !receiver_binds);
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, KIB, NULL, ledger_acknowledge, &ledger, &region));
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    for (uintptr_t number = 0; number < FRAMES; number++)
        send_frame(output, region, number);
    CHECK_EVENTUALLY(consumer->is_holding);
    CHECK_EQ(ledger.total, 0);

    int signal = receiver_binds ? SIGTERM : SIGKILL;
    child_signal(child, signal);
    CHECK_EQ(child_wait(child), 128 + signal);
    bool is_inherited = strcmp(sender_type, "push") == 0;
    CHECK_EVENTUALLY(ledger.total == (is_inherited ? HELD : FRAMES));
    fmq_channel *successor = is_inherited ? attach(transport, receiver_type, receiver_binds) : NULL;
    for (uint64_t number = HELD; successor && number < FRAMES; number++) {
        pattern_expect(successor, PART_SIZE, number);
        fmq_message_free(receive_message(successor));
    }
    CHECK_EVENTUALLY(ledger.total == FRAMES && free_memory() == SEGMENT_SIZE);
    fmq_region_free(region), fmq_channel_free(successor), fmq_channel_free(output), fmq_transport_free(transport);
    for (size_t number = 0; number < FRAMES; number++)
        CHECK_EQ(ledger.times[number], 1);
}

CASE(a_dead_consumer_of_any_pattern_gives_back_its_memory_and_each_block_once, SHMEM_ONLY, .kills = true, FAULT) {
    static const char *const patterns[][2] = {
        {"push", "pull"}, {"pub", "sub"}, {"pair", "pair"}, {"dealer", "router"}, {"dealer", "dealer"}};
    fmq_transport *keeper = SHMEM("shm-segment-size", "4MiB");
    for (size_t at = 0; at < 2 * COUNT(patterns); at++)
        lose_a_consumer(patterns[at / 2][0], patterns[at / 2][1], at % 2);
    fmq_transport_free(keeper);
}

static void send_from_a_region_and_exit(void *socket_type) {
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_connect(transport, socket_type, "data");
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, NULL, NULL, &region));
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    send_blocks(output, region, FRAMES, 0);
    fmq_region_free(region), fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(a_consumer_reads_the_blocks_of_owners_that_have_exited, EACH_TRANSPORT, FAULT) {
    fmq_transport *transport = test_transport();
    fmq_channel *input = test_bind(transport, "pull", "data");
    for (int owner = 0; owner < 2; owner++)
        child_join(child_start(send_from_a_region_and_exit, "push"));
    unsigned arrived[FRAMES] = {0};
    for (int block = 0; block < 2 * FRAMES; block++) {
        fmq_message *message = receive_message(input);
        CHECK_EQ(fmq_message_size(message), KIB);
        for (size_t seed = 0; seed < FRAMES; seed++)
            arrived[seed] += pattern_matches(fmq_message_data(message), KIB, seed);
        fmq_message_free(message);
    }
    for (size_t seed = 0; seed < FRAMES; seed++)
        CHECK_EQ(arrived[seed], 2);
    fmq_channel_free(input), fmq_transport_free(transport);
}

static void count_blocks(const fmq_block *blocks, size_t count, void *total) {
    (void)blocks;
    *(atomic_size_t *)total += count;
}

// The bound is 1 ms, which benches/growth.c measures. This one tells a wake-up from a timer on a busy machine.
CASE(a_lone_block_is_acknowledged_at_once_even_after_a_burst, EACH_TRANSPORT, FAULT) {
    enum { BURST = 10000, LONE = 9, WAKE_UP_MS = 50 };
    static fmq_message *blocks[BURST];
    struct link link = link_open("push", "pull");
    atomic_size_t total = 0;
    fmq_region *region;
    CHECK_OK(fmq_region_new(link.transport, KIB, NULL, count_blocks, &total, &region));
    for (size_t at = 0; at < BURST; at++)
        CHECK_OK(fmq_message_new_block(region, fmq_region_data(region), KIB, NULL, &blocks[at]));
    for (size_t at = 0; at < BURST; at++)
        fmq_message_free(blocks[at]);
    CHECK_EVENTUALLY(total == BURST);

    size_t prompt = 0;
    for (size_t lone = 1; lone <= LONE; lone++) {
        send_blocks(link.bound, region, 1, 0);
        fmq_message *message = receive_message(link.connected);
        test_sleep_ms(5);
        int64_t released = test_now_ms();
        fmq_message_free(message);
        CHECK_EVENTUALLY(total == BURST + lone);
        prompt += test_now_ms() - released < WAKE_UP_MS;
    }
    CHECK(prompt > LONE / 2);
    fmq_region_free(region), link_close(link);
}
