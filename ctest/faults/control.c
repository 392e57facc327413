// A device as a program: signals, standard input, resets and busy ports.

#include "device.h"
#include "sessions.h"

#include <sys/resource.h>

#define INPUT "--channel-config", "name=data,type=pull,method=bind,address=ipc://data"
#define OUTPUT "--channel-config", "name=data,type=push,method=connect,address=ipc://data"

CASE(a_signal_ends_any_stage, EACH_TRANSPORT, FAULT) {
    static const char *const stages[] = {"Bind", "Connect", "InitTask", "PreRun", "ResetTask", "Reset"};
    for (size_t at = 0; at < COUNT(stages); at++) {
        pid_t device = DEVICE("--control", "static", "--wait-in", stages[at], INPUT);
        device_await("asleep");
        device_stop(device, at % 2 ? SIGINT : SIGTERM);
    }
}

CASE(a_signal_ends_the_wait_for_an_address_for_data_or_for_a_peer, EACH_TRANSPORT, FAULT) {
    static const char *const waits[][3] = {
        {"receive", "name=data,type=pull,method=connect", "waiting up to 120 s"},
        {"receive", "name=data,type=sub,method=connect,address=ipc://nobody", "Device running"},
        {"flood", "name=data,type=push,method=bind,address=ipc://nobody", "Device running"},
    };
    for (size_t at = 0; at < 2 * COUNT(waits); at++) {
        pid_t device = DEVICE("--task", waits[at / 2][0], "--channel-config", waits[at / 2][1]);
        device_await(waits[at / 2][2]);
        device_stop(device, at % 2 ? SIGINT : SIGTERM);
    }
}

CASE(a_signal_ends_the_wait_for_memory, SHMEM_ONLY, FAULT) {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *input = test_bind(transport, "pull", "data");
    pid_t device = DEVICE("--task", "flood", OUTPUT);
    device_await("has no room");
    device_stop(device, SIGINT);
    fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_signal_ends_the_zeroing_of_a_large_segment, SHMEM_ONLY, FAULT) {
    pid_t device = DEVICE("--shm-segment-size", "2GiB", "--shm-zero-segment", "true", INPUT);
    CHECK_EVENTUALLY(test_shm_file_count() >= 2);
    device_stop(device, SIGTERM);
    CHECK(!strstr(device_output(), "BINDING"));
}

CASE(a_signal_drops_what_no_peer_takes_after_the_linger_and_says_so, EACH_TRANSPORT, FAULT) {
    pid_t device = DEVICE("--task", "flood", "--channel-config",
                          "name=data,type=push,method=connect,address=ipc://nobody,sndBufSize=7,linger=100");
    device_await("has sent one");
    device_stop(device, SIGTERM);
    CHECK_CONTAINS(device_output(), "[ERROR]");
}

CASE(with_standard_input_at_its_end_a_device_runs_quietly, ONCE, FAULT) {
    pid_t device = DEVICE("--task", "receive", INPUT);
    device_await("in: 0 (0 MB)");
    device_stop(device, SIGTERM);
    CHECK(strlen(device_output()) < 3000);
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_CHILDREN, &usage), 0);
    // It ran for over a second.
    CHECK(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6 <
          0.4);
}

static void press(int keys, const char *text) {
    CHECK_EQ(write(keys, text, strlen(text)), strlen(text));
}

CASE(keys_from_a_pipe_reset_a_device_and_nothing_of_the_old_run_reaches_the_new, SHMEM_ONLY, FAULT) {
    int keys;
    pid_t device = device_start((const char *[]){"--task", "recover", INPUT, NULL}, &keys);
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_connect(transport, "push", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    device_await("Device running");
    SEND_TEXTS(output, "old");
    press(keys, "std");
    device_await("RESETTING DEVICE ---> IDLE");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 0);
    press(keys, "ibxjr");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    SEND_TEXTS(output, "new");
    device_await("got new");
    CHECK(!strstr(device_output(), "got old"));
    press(keys, "q");
    child_join(device);
    fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(a_busy_port_is_an_error_unless_it_may_move, EACH_TRANSPORT, FAULT) {
    fmq_transport *transport = test_transport();
    fmq_channel *squatter = channel_with_queues(transport, "pull", 1);
    CHECK_OK(fmq_channel_bind(squatter, "tcp://127.0.0.1:*"));
    const char *busy = channel_property(squatter, "address");
    const char *list = test_format("name=data,type=pull,method=bind,address=%s", busy);

    CHECK_EQ(child_wait(DEVICE("--channel-config", list)), 1);
    CHECK_CONTAINS(device_output(), busy);
    const char *movable[] = {test_format("%s,autoBind=true", list),
                             "data:type=pull,method=bind,address=tcp://127.0.0.1:1",
                             "data:type=pull,method=bind,address=tcp://127.0.0.1:0"};
    for (size_t at = 0; at < COUNT(movable); at++) {
        child_join(DEVICE("--channel-config", movable[at]));
        CHECK_CONTAINS(device_output(), "pull bind tcp://127.0.0.1:2");
        CHECK(!strstr(device_output(), test_format("pull bind %s ", busy)));
    }
    fmq_channel_free(squatter), fmq_transport_free(transport);
}
