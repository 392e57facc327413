// A process that is stopped at the worst moment: while it holds the lock of its shmem session.

#include "device.h"
#include "sessions.h"

#include <stdatomic.h>
#include <sys/wait.h>

// A second for the stopped process to turn out merely slow, and the rest for a busy machine.
enum { CLOSING_MS = 1000 + PROMPT_MS };

struct sleeper {
    pid_t pid;
    atomic_bool has_started, may_end;
};

static void keep_the_lock_busy(void *argument) {
    struct sleeper *sleeper = argument;
    fmq_transport *transport = SHMEM("id", "sleeper");
    for (fmq_channel *channel; !sleeper->may_end; fmq_channel_free(channel)) {
        CHECK_OK(fmq_channel_new(transport, "idle", "pull", &channel));
        sleeper->has_started = true;
    }
    fmq_transport_free(transport);
}

static bool stays_locked(void) {
    // Another process holds it only for moments.
    for (int look = 0; look < 50; look++, test_sleep_ms(1))
        if (!is_session_locked())
            return false;
    return true;
}

static struct sleeper *stop_a_holder_of_the_lock(void) {
    struct sleeper *sleeper = child_shared(sizeof *sleeper);
    pid_t pid = child_start(keep_the_lock_busy, sleeper);
    CHECK_EVENTUALLY(sleeper->has_started);
    for (;; test_sleep_ms(1)) {
        child_signal(pid, SIGSTOP);
        CHECK_EQ(waitpid(pid, NULL, WUNTRACED), pid);
        if (stays_locked())
            return sleeper->pid = pid, sleeper;
        child_signal(pid, SIGCONT);
    }
}

static void release(struct sleeper *sleeper) {
    sleeper->may_end = true;
    child_signal(sleeper->pid, SIGCONT);
    child_join(sleeper->pid);
}

static const char *name_of(const struct sleeper *sleeper) {
    return test_format("held by sleeper (pid %d)", sleeper->pid);
}

CASE(closing_does_not_wait_for_a_stopped_process_and_is_finished_later, SHMEM_ONLY, FAULT) {
    log_capture();
    struct link link = link_open("push", "pull");
    fmq_transport *other = test_transport();
    fmq_channel *leaver = test_connect(other, "pull", "link");
    fmq_region *region, *kept_region;
    CHECK_OK(fmq_region_new(other, MIB, NULL, NULL, NULL, &region));
    CHECK_OK(fmq_region_new(link.transport, MIB, NULL, NULL, NULL, &kept_region));
    CHECK_EVENTUALLY(fmq_channel_peer_count(link.bound) == 2);
    for (uint64_t number = 0; number < 10; number++)
        pattern_send(link.bound, KIB, 7);

    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    int64_t start = test_now_ms();
    fmq_channel_free(leaver), fmq_region_free(region), fmq_transport_free(other);
    CHECK(test_now_ms() - start < CLOSING_MS);
    // This transport stays in the session.
    fmq_channel_free(link.connected);
    CHECK(log_count(name_of(sleeper)) > 0);
    release(sleeper);

    CHECK_EVENTUALLY(fmq_channel_peer_count(link.bound) == 0);
    link.connected = test_connect(link.transport, "pull", "link");
    for (uint64_t number = 0; number < 10; number++)
        pattern_expect(link.connected, KIB, 7);
    expect_silence(link.connected);
    fmq_region_free(kept_region), link_close(link);
    CHECK_EQ(log_count("has died"), 0);
}

CASE(a_stopped_process_does_not_outlast_a_timeout, SHMEM_ONLY, FAULT) {
    log_capture();
    // Neither end has looked at the new link yet, which takes the lock.
    struct link link = link_open("push", "pull");
    fmq_message *message = pattern_message(link.transport, KIB, 1), *received = empty_message();
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    int64_t start = test_now_ms();
    CHECK_EQ(fmq_channel_receive(link.connected, received, 150), FMQ_TIMEOUT);
    CHECK_EQ(fmq_channel_send(link.bound, message, 20), FMQ_TIMEOUT);
    CHECK(test_now_ms() - start < PROMPT_MS);
    sleeper->may_end = true;
    child_signal(sleeper->pid, SIGCONT);
    send_and_free(link.bound, message);
    pattern_expect(link.connected, KIB, 1);
    child_join(sleeper->pid);
    fmq_message_free(received), link_close(link);
}

static void continue_soon(void *argument) {
    struct sleeper *sleeper = argument;
    test_sleep_ms(400);
    sleeper->may_end = true;
    CHECK(kill(sleeper->pid, SIGCONT) == 0);
}

CASE(a_message_from_outside_the_segment_goes_once_a_stopped_process_continues, SHMEM_ONLY, FAULT) {
    struct link link = link_open("push", "pull");
    fmq_transport *outside = test_transport_of("zeromq");
    fmq_message *message = pattern_message(outside, KIB, 1);
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    pid_t waker = child_start(continue_soon, sleeper);
    send_and_free(link.bound, message);
    pattern_expect(link.connected, KIB, 1);
    child_join(waker), child_join(sleeper->pid);
    fmq_transport_free(outside), link_close(link);
}

// Sends until a send has to take the lock, and returns how many went. The last of them goes once the lock is free.
static size_t send_across_a_stop(fmq_channel *channel, size_t size) {
    enum { MESSAGES = 400 };
    fmq_message *messages[MESSAGES];
    for (size_t at = 0; at < MESSAGES; at++)
        messages[at] = pattern_message(fmq_channel_transport(channel), size, at);
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    size_t sent = 0;
    fmq_result result;
    while ((result = fmq_channel_send(channel, messages[sent], 20)) == FMQ_OK)
        CHECK(++sent < MESSAGES);
    CHECK_EQ(result, FMQ_TIMEOUT);
    CHECK(sent > 0);
    release(sleeper);
    CHECK_OK(fmq_channel_send(channel, messages[sent], PATIENCE_MS));
    for (size_t at = 0; at < MESSAGES; at++)
        fmq_message_free(messages[at]);
    return sent + 1;
}

// Each receiver must get each message once, whichever of them the sender had got to.
static void time_out_and_go_on(const char *sender_type, const char *receiver_type, size_t count, size_t size) {
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_bind(transport, sender_type, "data"), *inputs[count];
    for (size_t at = 0; at < count; at++)
        inputs[at] = test_connect(transport, receiver_type, "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == count);
    pattern_send(output, size, 0);
    for (size_t at = 0; at < count; at++)
        pattern_expect(inputs[at], size, 0);
    size_t sent = send_across_a_stop(output, size);
    for (size_t at = 0; at < count; at++) {
        for (size_t seed = 0; seed < sent; seed++)
            pattern_expect(inputs[at], size, seed);
        expect_silence(inputs[at]);
        fmq_channel_free(inputs[at]);
    }
    fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(a_send_that_needs_a_longer_queue_times_out_and_loses_nothing, SHMEM_ONLY, FAULT) {
    time_out_and_go_on("push", "pull", 1, 128);
    time_out_and_go_on("pub", "sub", 2, 128);
}

CASE(a_publisher_that_needs_more_copies_times_out_and_repeats_nothing, SHMEM_ONLY, FAULT) {
    time_out_and_go_on("pub", "sub", 4, KIB);
}

CASE(a_stopped_process_holds_up_no_sequenced_publisher, SHMEM_ONLY, FAULT) {
    fmq_transport *transport = test_transport();
    fmq_channel *output;
    CHECK_OK(fmq_channel_new(transport, "data", "pub", &output));
    CHECK_OK(fmq_channel_set(output, "sequence", "on"));
    CHECK_OK(fmq_channel_set(output, "heartbeatMs", "5"));
    CHECK_OK(fmq_channel_bind(output, test_address("data")));
    fmq_message *message = pattern_message(transport, KIB, 1);
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    // This has the channel look at its links again, which the next beat is the first to try.
    CHECK_OK(fmq_channel_set(output, "sndBufSize", "7"));
    test_sleep_ms(50);
    int64_t start = test_now_ms();
    CHECK_EQ(fmq_channel_send(output, message, 20), FMQ_TIMEOUT);
    fmq_channel_free(output);
    CHECK(test_now_ms() - start < CLOSING_MS);
    release(sleeper);
    fmq_message_free(message), fmq_transport_free(transport);
}

CASE(a_name_that_moves_while_a_process_is_stopped_holds_up_no_closing, SHMEM_ONLY, FAULT) {
    fmq_transport *transport = SHMEM("directory", test_path("names"), "network-interface", "lo");
    fmq_channel *first, *input, *second = test_bind(transport, "push", "second");
    CHECK_OK(fmq_channel_new(transport, "first", "push", &first));
    CHECK_OK(fmq_channel_new(transport, "input", "pull", &input));
    CHECK_OK(fmq_channel_bind(first, "name://data"));
    CHECK_OK(fmq_channel_connect(input, "name://data"));
    CHECK_EVENTUALLY(fmq_channel_peer_count(input) == 1);
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    fmq_channel_free(first);
    CHECK_OK(fmq_channel_bind(second, "name://data"));
    test_sleep_ms(500);
    int64_t start = test_now_ms();
    fmq_channel_free(input);
    CHECK(test_now_ms() - start < CLOSING_MS);
    release(sleeper);
    fmq_channel_free(second), fmq_transport_free(transport);
}

CASE(a_signal_ends_a_running_device_that_a_stopped_process_holds_up, SHMEM_ONLY, FAULT) {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *input = test_bind(transport, "pull", "data");
    pid_t device = DEVICE("--task", "flood", "--channel-config", "data:type=push,method=connect,address=ipc://data",
                          "spare:type=pub,method=bind,address=ipc://a,address=ipc://b,address=ipc://c");
    device_await("has no room");
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    device_stop(device, SIGTERM);
    CHECK_CONTAINS(device_output(), name_of(sleeper));
    release(sleeper);
    for (size_t sent = 0; sent < MIB / FLOOD_SIZE; sent++)
        fmq_message_free(receive_message(input));
    CHECK_EVENTUALLY(free_memory() == MIB);
    fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_signal_ends_a_start_that_a_stopped_process_holds_up, SHMEM_ONLY, FAULT) {
    struct sleeper *sleeper = stop_a_holder_of_the_lock();
    pid_t device = DEVICE("--channel-config", "data:type=pull,method=bind,address=ipc://data");
    device_await("---> INITIALIZING DEVICE");
    test_sleep_ms(50);
    device_stop(device, SIGINT);
    CHECK_CONTAINS(device_output(), name_of(sleeper));
    release(sleeper);
}
