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
