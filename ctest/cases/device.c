// A device that the host drives from its own threads.

#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

static fmq_device *device;
static pthread_t runner;
static char story[1024];
static atomic_int calls;

static void *run_device(void *unused) {
    fmq_result result = fmq_device_run(device);
    strcat(story, result == FMQ_OK ? "ok" : fmq_last_error());
    return unused;
}

// `channels` has the arguments of --channel-config, with spaces between them.
static void create(const char *channels) {
    CHECK_OK(fmq_device_new(&device));
    fmq_config *config = fmq_device_config(device);
    CHECK_OK(fmq_config_set_string(config, "id", "dev"));
    CHECK_OK(fmq_config_set_string(config, "session", test_session()));
    CHECK_OK(fmq_config_set_uint(config, "shmid", test_shmid()));
    CHECK_OK(fmq_config_set_string(config, "transport", *test_kind() ? test_kind() : "zeromq"));
    char *words = strdup(channels);
    for (const char *word = strtok(words, " "); word; word = strtok(NULL, " "))
        CHECK_OK(fmq_config_parse_channels(config, &word, 1));
    free(words);
    CHECK_EQ(pthread_create(&runner, NULL, run_device, NULL), 0);
}

static void go(uint32_t transition, uint32_t state) {
    CHECK_OK(fmq_device_change_state(device, "test", transition));
    CHECK_OK(fmq_machine_wait_state(fmq_device_machine(device), state, 10000));
}

static void go_to_bound(void) {
    go(FMQ_TRANSITION_INIT_DEVICE, FMQ_STATE_INITIALIZING_DEVICE);
    go(FMQ_TRANSITION_COMPLETE_INIT, FMQ_STATE_INITIALIZED);
    go(FMQ_TRANSITION_BIND, FMQ_STATE_BOUND);
}

static void go_to_ready(void) {
    go_to_bound();
    go(FMQ_TRANSITION_CONNECT, FMQ_STATE_DEVICE_READY);
    go(FMQ_TRANSITION_INIT_TASK, FMQ_STATE_READY);
}

static void go_from_ready_to_idle(void) {
    go(FMQ_TRANSITION_RESET_TASK, FMQ_STATE_DEVICE_READY);
    go(FMQ_TRANSITION_RESET_DEVICE, FMQ_STATE_IDLE);
}

static void join(void) {
    pthread_join(runner, NULL);
    fmq_device_free(device);
}

static void end_from_ready(void) {
    go_from_ready_to_idle();
    go(FMQ_TRANSITION_END, FMQ_STATE_EXITING);
    join();
}

static fmq_channel *channel(const char *name, size_t index) {
    fmq_channel *found;
    CHECK_OK(fmq_device_channel(device, name, index, &found));
    return found;
}

static int tell_stage(fmq_device *own, void *name) {
    CHECK(own == device);
    strcat(strcat(story, name), " ");
    return FMQ_DONE;
}

static int tell_state(uint32_t state, void *unused) {
    (void)unused;
    // Whether the first IDLE is heard depends on when the thread starts.
    if (*story || state != FMQ_STATE_IDLE)
        strcat(story, test_format("<%s> ", fmq_state_name(state)));
    return FMQ_OK;
}

CASE(callbacks_come_in_fairmq_s_order, ONCE) {
    static char *const stages[] = {"init", "created", "bind", "connect", "task", "pre",
                                   "step", "run",     "post", "untask",  "reset"};
    create("");
    for (uint32_t stage = FMQ_STAGE_INIT; stage <= FMQ_STAGE_RESET; stage++)
        CHECK_OK(fmq_device_on(device, stage, tell_stage, stages[stage]));
    CHECK_OK(fmq_machine_subscribe_states(fmq_device_machine(device), "story", tell_state, NULL, NULL));
    CHECK_ERROR(fmq_device_on(device, FMQ_STAGE_LOG_RATES + 1, tell_stage, NULL), FMQ_ERROR_INVALID, "FMQ_STAGE_");
    CHECK_ERROR(fmq_device_change_state(device, "test", FMQ_TRANSITION_RUN), FMQ_ERROR_STATE, "in state IDLE");
    go_to_ready();
    go(FMQ_TRANSITION_RUN, FMQ_STATE_READY);
    end_from_ready();
    CHECK_TEXT(story, "<INITIALIZING DEVICE> init created <INITIALIZED> <BINDING> bind <BOUND> <CONNECTING> connect "
                      "<DEVICE READY> <INITIALIZING TASK> task <READY> <RUNNING> pre step run post <READY> "
                      "<RESETTING TASK> untask <DEVICE READY> <RESETTING DEVICE> reset <IDLE> <EXITING> ok");
}

CASE(a_device_moves_to_any_state_from_any_other, ONCE) {
    create("");
    fmq_machine *machine = fmq_device_machine(device);
    static const uint32_t states[] = {
        FMQ_STATE_READY,        FMQ_STATE_BOUND,  FMQ_STATE_IDLE, FMQ_STATE_IDLE, FMQ_STATE_INITIALIZING_DEVICE,
        FMQ_STATE_DEVICE_READY, FMQ_STATE_EXITING};
    CHECK_ERROR(fmq_machine_move_to(machine, FMQ_STATE_ERROR), FMQ_ERROR_INVALID, "cannot move to ERROR");
    for (size_t at = 0; at < sizeof states / sizeof *states; at++) {
        CHECK_OK(fmq_machine_move_to(machine, states[at]));
        CHECK_EQ(fmq_machine_state(machine), states[at]);
    }
    CHECK_ERROR(fmq_machine_move_to(machine, FMQ_STATE_READY), FMQ_ERROR_STATE, "ended in EXITING");
    join();
}

static int refuse(fmq_device *own, void *unused) {
    (void)own, (void)unused;
    return fmq_fail("no beam");
}

CASE(a_failing_callback_puts_the_device_in_error, EACH_TRANSPORT) {
    create("in:type=pull,method=bind,address=ipc://in");
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_PRE_RUN, refuse, NULL));
    go_to_ready();
    go(FMQ_TRANSITION_RUN, FMQ_STATE_ERROR);
    CHECK_ERROR(fmq_machine_wait_state(fmq_device_machine(device), FMQ_STATE_IDLE, -1), FMQ_ERROR_STATE, "ERROR");
    join();
    CHECK_TEXT(story, "pre-run: no beam");
}

CASE(one_controller_at_a_time_changes_the_state, ONCE) {
    char *holder;
    create("");
    CHECK_OK(fmq_device_take_control(device, "shift crew"));
    CHECK_ERROR(fmq_device_change_state(device, "test", FMQ_TRANSITION_END), FMQ_ERROR_STATE, "\"shift crew\" does");
    CHECK_OK(fmq_device_steal_control(device, "test"));
    CHECK_OK(fmq_device_release_control(device, "shift crew"));
    CHECK_OK(fmq_device_controller(device, &holder));
    CHECK_TEXT(holder, "test");
    fmq_string_free(holder);
    go(FMQ_TRANSITION_END, FMQ_STATE_EXITING);
    CHECK_OK(fmq_device_release_control(device, "test"));
    CHECK_OK(fmq_device_wait_for_release(device));
    join();
}

static int expect_in_order(fmq_device *own, fmq_message *message, size_t index, void *unused) {
    (void)own, (void)index, (void)unused;
    CHECK_PATTERN(message, 100, calls);
    calls++;
    return FMQ_OK;
}

CASE(stop_and_run_lose_nothing_and_a_reset_closes_the_channels, EACH_TRANSPORT) {
    create(test_format("in:type=pull,method=bind,address=%s", test_address("in")));
    CHECK_OK(fmq_device_on_data(device, "in", expect_in_order, NULL));
    go_to_ready();
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_connect(transport, "push", "in"), *in = channel("in", 0), *missing;
    for (int round = 0; round < 5; round++) {
        for (int seed = round * 100; seed < round * 100 + 100; seed++)
            pattern_send(out, 100, seed);
        go(FMQ_TRANSITION_RUN, FMQ_STATE_RUNNING);
        if (round == 4)
            CHECK_EVENTUALLY(calls == 500);
        go(FMQ_TRANSITION_STOP, FMQ_STATE_READY);
    }
    CHECK_ERROR(fmq_device_channel(device, "ni", 0, &missing), FMQ_ERROR_NOT_FOUND, "configured: in");
    CHECK_ERROR(fmq_device_channel(device, "in", 1, &missing), FMQ_ERROR_NOT_FOUND, "in[1]");
    go_from_ready_to_idle();
    CHECK_ERROR(fmq_channel_set(in, "linger", "0"), FMQ_ERROR_STATE, "closed");
    CHECK_EQ(fmq_device_channel_count(device, "in"), 0);

    go_to_ready();
    go(FMQ_TRANSITION_RUN, FMQ_STATE_RUNNING);
    CHECK_EVENTUALLY(fmq_channel_peer_count(channel("in", 0)) == 1 && fmq_channel_peer_count(out) == 1);
    pattern_send(out, 100, 500);
    CHECK_EVENTUALLY(calls == 501);
    go(FMQ_TRANSITION_STOP, FMQ_STATE_READY);
    end_from_ready();
    CHECK_TEXT(story, "ok");
    fmq_channel_free(out);
    fmq_transport_free(transport);
}

CASE(a_reset_device_gets_nothing_of_the_last_run_whoever_left_it, SHMEM_ONLY) {
    create(test_format("in:type=pull,method=connect,address=%s", test_address("in")));
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_bind(transport, "push", "in"), *other = test_connect(transport, "pull", "in");
    go_to_ready();
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 2);
    for (int seed = 0; seed < 10; seed++)
        pattern_send(out, 100, seed);
    go_from_ready_to_idle();
    fmq_channel_free(other);

    go_to_ready();
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    pattern_send(out, 100, 99);
    pattern_expect(channel("in", 0), 100, 99);
    end_from_ready();
    fmq_channel_free(out);
    fmq_transport_free(transport);
}

// Keeps its own input busy for ever.
static int feed_back(fmq_device *own, fmq_message *message, size_t index, void *unused) {
    (void)own, (void)index, (void)unused;
    return fmq_channel_send(channel("loop", 0), message, FMQ_WAIT_FOREVER);
}

static int expect_parts(fmq_device *own, fmq_message *const *parts, size_t count, size_t index, void *unused) {
    (void)own, (void)unused;
    CHECK_EQ(count, 2 + index);
    for (size_t part = 0; part < count; part++)
        CHECK_PATTERN(parts[part], 10 * part, index);
    return ++calls == 2 ? FMQ_DONE : FMQ_OK;
}

CASE(a_busy_input_does_not_starve_the_others, EACH_TRANSPORT) {
    create(test_format("busy:type=pull,method=bind,address=inproc://a loop:type=push,method=connect,address=inproc://a "
                       "rare:type=pull,method=bind,transport=zeromq,address=%s,address=%s",
                       test_address("0"), test_address("1")));
    CHECK_OK(fmq_device_on_data(device, "busy", feed_back, NULL));
    CHECK_OK(fmq_device_on_parts(device, "rare", expect_parts, NULL));
    go_to_ready();
    for (int seed = 0; seed < 200; seed++)
        pattern_send(channel("loop", 0), 8, seed);
    go(FMQ_TRANSITION_RUN, FMQ_STATE_RUNNING);

    fmq_transport *transport = test_transport_of("zeromq");
    for (size_t index = 0; index < 2; index++) {
        fmq_channel *out = test_connect(transport, "push", index ? "1" : "0");
        fmq_message *parts[3];
        for (size_t part = 0; part < 3; part++)
            parts[part] = pattern_message(transport, 10 * part, index);
        CHECK_OK(fmq_channel_send_parts(out, parts, 2 + index, 10000));
        CHECK_EVENTUALLY(calls > (int)index);
        for (size_t part = 0; part < 3; part++)
            fmq_message_free(parts[part]);
        fmq_channel_free(out);
    }
    CHECK_OK(fmq_machine_wait_state(fmq_device_machine(device), FMQ_STATE_READY, 10000));
    end_from_ready();
    fmq_transport_free(transport);
}

CASE(a_bound_address_is_written_back_and_a_late_one_connects, EACH_TRANSPORT) {
    char *address;
    create("in:type=pull,method=bind out:type=push,method=connect");
    fmq_config *config = fmq_device_config(device);
    CHECK_OK(fmq_config_set_string(config, "network-interface", "lo"));
    go_to_bound();
    go(FMQ_TRANSITION_CONNECT, FMQ_STATE_CONNECTING);
    CHECK_EQ(fmq_machine_wait_state(fmq_device_machine(device), FMQ_STATE_DEVICE_READY, 100), FMQ_TIMEOUT);
    CHECK_OK(fmq_config_get_string(config, "chans.in.0.address", &address));
    CHECK_CONTAINS(address, "tcp://127.0.0.1:2");
    CHECK_OK(
        fmq_config_set_string(config, "chans.out.0.address", test_format("tcp://localhost%s", strrchr(address, ':'))));
    fmq_string_free(address);
    CHECK_OK(fmq_machine_wait_state(fmq_device_machine(device), FMQ_STATE_DEVICE_READY, 10000));
    go(FMQ_TRANSITION_INIT_TASK, FMQ_STATE_READY);
    pattern_send(channel("out", 0), 64, 1);
    pattern_expect(channel("in", 0), 64, 1);
    end_from_ready();
}

CASE(connecting_gives_up_after_the_init_timeout, ONCE) {
    create("out:type=push,method=connect");
    CHECK_OK(fmq_config_set_int(fmq_device_config(device), "init-timeout", 1));
    go_to_bound();
    go(FMQ_TRANSITION_CONNECT, FMQ_STATE_ERROR);
    join();
    CHECK_TEXT(story, "cannot connect within --init-timeout 1: out[0]: chans.out.0.address is not set");
}

static int count_to_20(fmq_device *own, void *unused) {
    (void)own, (void)unused;
    return ++calls > 20 ? FMQ_DONE : FMQ_OK;
}

CASE(the_rate_slows_the_loop_and_a_stop_ends_its_sleep, ONCE) {
    create("");
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, count_to_20, NULL));
    CHECK_OK(fmq_config_set_float(fmq_device_config(device), "rate", 100));
    go_to_ready();
    int64_t start = test_now_ms();
    go(FMQ_TRANSITION_RUN, FMQ_STATE_READY);
    CHECK(test_now_ms() - start >= 199);

    calls = 0;
    CHECK_OK(fmq_config_set_float(fmq_device_config(device), "rate", 0.001));
    go(FMQ_TRANSITION_RUN, FMQ_STATE_RUNNING);
    CHECK_EVENTUALLY(calls == 1);
    go(FMQ_TRANSITION_STOP, FMQ_STATE_READY);
    CHECK_EQ(calls, 1);
    end_from_ready();
}

static int end_at_once(uint32_t state, void *machine) {
    return state == FMQ_STATE_IDLE ? (int)fmq_machine_request(machine, FMQ_TRANSITION_END) : FMQ_OK;
}

static void tell_transition(uint32_t transition, void *unused) {
    (void)unused;
    strcat(story, fmq_transition_name(transition));
}

CASE(a_state_machine_works_without_a_device, ONCE) {
    fmq_machine *machine;
    CHECK_OK(fmq_machine_new(&machine));
    CHECK_OK(fmq_machine_subscribe_states(machine, "driver", end_at_once, machine, NULL));
    CHECK_OK(fmq_machine_subscribe_transitions(machine, "story", tell_transition, NULL, NULL));
    CHECK(!fmq_machine_wait_pending(machine, 1));
    CHECK_ERROR(fmq_machine_request(machine, 12), FMQ_ERROR_INVALID, "FMQ_TRANSITION_");
    CHECK_OK(fmq_machine_run(machine, NULL, tell_state, NULL));
    CHECK_TEXT(story, "END<EXITING> ");
    CHECK_ERROR(fmq_machine_run(machine, NULL, NULL, NULL), FMQ_ERROR_STATE, "runs once");
    fmq_machine_free(machine);
}
