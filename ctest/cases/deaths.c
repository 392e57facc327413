// shmem: real processes, killed or stopped at chosen moments.

#include "sessions.h"

#define KILLS SHMEM_ONLY, .kills = true, .labels = "faults"

struct holder {
    const char *socket_type;
    size_t count;
    _Atomic bool is_holding;
};

static void receive_and_hold(void *argument) {
    struct holder *holder = argument;
    fmq_channel *input = test_connect(test_transport(), holder->socket_type, "data");
    for (size_t i = 0; i < holder->count; i++)
        receive_message(input);
    holder->is_holding = true;
    pause();
}

static pid_t start_holder(struct holder **out, const char *socket_type, size_t count) {
    *out = child_shared(sizeof **out);
    **out = (struct holder){.socket_type = socket_type, .count = count};
    return child_start(receive_and_hold, *out);
}

CASE(what_a_dead_consumer_held_is_freed_and_its_queue_passed_on, KILLS) {
    fmq_transport *transport = SHMEM("shm-segment-size", "4MiB");
    fmq_channel *output = test_bind(transport, "push", "data");
    struct holder *holder;
    pid_t child = start_holder(&holder, "pull", 48);
    for (uint64_t number = 0; number < 64; number++)
        pattern_send(output, 64 * KIB, number);
    CHECK_EVENTUALLY(holder->is_holding);
    CHECK_EQ(try_allocation(transport, 3 * MIB, 0), FMQ_TIMEOUT);
    child_kill(child);
    CHECK_OK(try_allocation(transport, 3 * MIB, 3000));

    fmq_channel *successor = test_connect(transport, "pull", "data");
    for (uint64_t number = 48; number < 64; number++)
        pattern_expect(successor, 64 * KIB, number);
    expect_silence(successor);
    fmq_channel_free(successor), fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(blocks_of_a_dead_pair_peer_are_acknowledged_with_no_call_by_the_owner, KILLS) {
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_bind(transport, "pair", "data");
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, ledger_acknowledge, &ledger, &region));
    struct holder *holder;
    pid_t child = start_holder(&holder, "pair", 60);
    send_blocks(output, region, 100, 0);
    CHECK_EVENTUALLY(holder->is_holding);
    CHECK_EQ(ledger.total, 0);
    child_kill(child);
    CHECK_EVENTUALLY(ledger.total == 100);
    fmq_region_free(region), fmq_channel_free(output), fmq_transport_free(transport);
    for (size_t number = 0; number < 100; number++)
        CHECK_EQ(ledger.times[number], 1);
}

static fmq_region *region_five(const fmq_transport *transport, struct ledger *ledger) {
    fmq_config *options;
    fmq_region *region;
    CHECK_OK(fmq_config_new(&options));
    CHECK_OK(fmq_config_set_int(options, "id", 5));
    CHECK_OK(fmq_region_new(transport, MIB, options, ledger_acknowledge, ledger, &region));
    fmq_config_free(options);
    return region;
}

static void own_region_and_pause(void *has_sent) {
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_connect(transport, "push", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    send_blocks(output, region_five(transport, &(struct ledger){0}), 20, 0);
    *(_Atomic bool *)has_sent = true;
    pause();
}

CASE(a_restarted_owner_neither_overwrites_the_old_region_nor_gets_its_acknowledgements, KILLS) {
    fmq_transport *consumer = test_transport();
    fmq_channel *input = test_bind(consumer, "pull", "data");
    _Atomic bool *has_sent = child_shared(1);
    pid_t owner = child_start(own_region_and_pause, has_sent);
    CHECK_EVENTUALLY(*has_sent);
    child_kill(owner);

    fmq_transport *successor = test_transport();
    struct ledger ledger = {0};
    fmq_region *region = region_five(successor, &ledger);
    memset(fmq_region_data(region), 0xff, MIB);
    size_t files_with_both = test_shm_file_count();
    for (uint64_t number = 0; number < 20; number++)
        pattern_expect(input, KIB, number);
    CHECK_EVENTUALLY(test_shm_file_count() < files_with_both);
    fmq_region_free(region);
    CHECK_EQ(ledger.total, 0);
    fmq_channel_free(input), fmq_transport_free(successor), fmq_transport_free(consumer);
}

CASE(a_stopped_process_is_never_taken_for_dead_and_is_named, KILLS) {
    log_capture();
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *output = test_bind(transport, "push", "data");
    struct holder *holder;
    pid_t child = start_holder(&holder, "pull", 1);
    pattern_send(output, MIB, 1);
    CHECK_EVENTUALLY(holder->is_holding);
    child_signal(child, SIGSTOP);
    CHECK_EQ(try_allocation(transport, KIB, 1500), FMQ_TIMEOUT);
    CHECK_EQ(fmq_channel_peer_count(output), 1);
    CHECK_EQ(log_count(test_format("(pid %d)", child)), 1);
    child_kill(child);
    fmq_channel_free(output), fmq_transport_free(transport);
}

enum { STARTING, HOLDING, CHECKED };

static void hoard_and_pause(void *argument) {
    _Atomic int *stage = argument;
    pattern_message(SHMEM("shm-segment-size", "1MiB"), MIB, 1);
    // A child that outlives its parent must not keep the parent's memory alive.
    if (fork() == 0) {
        *stage = HOLDING;
        CHECK_EVENTUALLY(*stage == CHECKED);
        _exit(EXIT_SUCCESS);
    }
    pause();
}

CASE(after_everyone_has_died_the_next_run_starts_clean_with_its_own_size, KILLS) {
    _Atomic int *stage = child_shared(sizeof *stage);
    pid_t child = child_start(hoard_and_pause, stage);
    CHECK_EVENTUALLY(*stage == HOLDING);
    child_kill(child);
    CHECK(test_shm_file_count() > 0);
    fmq_transport *transport = SHMEM("shm-segment-size", "8MiB");
    CHECK_OK(try_allocation(transport, 8 * MIB, 0));
    *stage = CHECKED;
    fmq_transport_free(transport);
}

static void open_and_close_for_ever(void *unused) {
    while (!unused) {
        fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
        fmq_channel *output = test_bind(transport, "push", "data"), *input = test_connect(transport, "pull", "data");
        fmq_region *region = region_five(transport, &(struct ledger){0});
        send_blocks(output, region, 1, 0);
        pattern_expect(input, KIB, 0);
        fmq_region_free(region), fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
    }
}

static void kill_during_start_up_and_clean_up(void) {
    for (unsigned round = 0; round < 60; round++) {
        pid_t child = child_start(open_and_close_for_ever, NULL);
        usleep(round * 97 % 6000);
        child_kill(child);
        fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
        CHECK_OK(try_allocation(transport, MIB, 0));
        fmq_transport_free(transport);
    }
}

CASE(a_kill_during_start_up_or_clean_up_never_blocks_the_next_start, KILLS) {
    kill_during_start_up_and_clean_up();
}

CASE(a_kill_during_start_up_or_clean_up_leaves_nothing_in_a_live_session, KILLS) {
    fmq_transport *keeper = SHMEM("shm-segment-size", "1MiB");
    size_t files = test_shm_file_count();
    kill_during_start_up_and_clean_up();
    CHECK_EQ(test_shm_file_count(), files);
    fmq_transport_free(keeper);
}
