// The library as a guest in its host's process: forks, running out of descriptors, and what interpreters need.

#include "channels.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>

static struct link inherited;

static void use_and_free_what_was_inherited(void *message) {
    fmq_message *fresh;
    CHECK_ERROR(fmq_message_new(inherited.transport, 10, &fresh), FMQ_ERROR_STATE, "fork");
    CHECK_ERROR(fmq_channel_send(inherited.connected, message, 0), FMQ_ERROR_STATE, "fork");
    fmq_message_free(message);
    link_close(inherited);

    fmq_transport *own = test_transport();
    fmq_channel *out = test_connect(own, "push", "link");
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    SEND_TEXTS(out, "from the child");
    link_close((struct link){own, NULL, out});
}

CASE(inherited_handles_are_inert_and_the_child_can_start_anew, EACH_TRANSPORT, .labels = "faults") {
    inherited = link_open("pull", "push");
    fmq_message *held = pattern_message(inherited.transport, 5000, 1);
    pid_t child = child_start(use_and_free_what_was_inherited, held);
    EXPECT_TEXTS(inherited.bound, "from the child");
    child_join(child);

    fmq_message *later = pattern_message(inherited.transport, 5000, 2);
    CHECK_EQ(fmq_message_reference_count(held), 1);
    send_and_free(inherited.connected, held);
    pattern_expect(inherited.bound, 5000, 1);
    fmq_message_free(later);
    link_close(inherited);
}

enum { STARTING, WAITING, RELEASED };

static void wait_for_release(void *stage) {
    *(atomic_int *)stage = WAITING;
    CHECK_EVENTUALLY(*(atomic_int *)stage == RELEASED);
}

CASE(a_forked_child_keeps_no_address_and_no_link_alive, EACH_TRANSPORT, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 10), *out = channel_with_queues(transport, "push", 10);
    CHECK_OK(fmq_channel_bind(in, test_tcp_address()));
    const char *address = channel_property(in, "address");
    CHECK_OK(fmq_channel_connect(out, address));
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    atomic_int *stage = child_shared(sizeof *stage);
    pid_t child = child_start(wait_for_release, stage);
    CHECK_EVENTUALLY(*stage == WAITING);

    fmq_channel_free(in);
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 0);
    in = channel_with_queues(transport, "pull", 10);
    CHECK_OK(fmq_channel_bind(in, address));
    *stage = RELEASED;
    child_join(child);
    link_close((struct link){transport, in, out});
}

enum { MAX_DESCRIPTORS = 256 };

// How many descriptors are open and have none of these flags.
static int descriptors_without(int flags) {
    int count = 0;
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++) {
        int found = fcntl(descriptor, F_GETFD);
        count += found >= 0 && !(found & flags);
    }
    return count;
}

CASE(no_descriptor_passes_an_exec_or_outlives_the_transport, EACH_TRANSPORT, .labels = "faults") {
    int open_before = descriptors_without(0), inheritable_before = descriptors_without(FD_CLOEXEC);
    struct link link = link_open("pull", "push");
    SEND_TEXTS(link.connected, "hello");
    EXPECT_TEXTS(link.bound, "hello");
    CHECK(descriptors_without(0) > open_before);
    CHECK_EQ(descriptors_without(FD_CLOEXEC), inheritable_before);
    link_close(link);
    CHECK_EVENTUALLY(descriptors_without(0) == open_before);
}

static void connect_when_released(void *stage) {
    wait_for_release(stage);
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_connect(transport, "push", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    SEND_TEXTS(out, "patience");
    link_close((struct link){transport, NULL, out});
}

CASE(running_out_of_descriptors_is_an_error_that_passes, EACH_TRANSPORT) {
    log_capture();
    atomic_int *stage = child_shared(sizeof *stage);
    pid_t child = child_start(connect_when_released, stage);
    CHECK_EVENTUALLY(*stage == WAITING);
    fmq_transport *transport = test_transport(), *second;
    fmq_channel *in = test_bind(transport, "pull", "data"), *refused;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_DESCRIPTORS, MAX_DESCRIPTORS}), 0);
    int hoard[MAX_DESCRIPTORS], hoarded = 0;
    while ((hoard[hoarded] = dup(STDERR_FILENO)) >= 0)
        hoarded++;

    CHECK_ERROR(fmq_channel_new(transport, "more", "pull", &refused), FMQ_ERROR_LIMIT, "ulimit -n");
    *stage = RELEASED;
    test_sleep_ms(300);
    // One descriptor at a time, so that each step of opening a transport gets to fail.
    for (fmq_result result; (result = fmq_transport_new("zeromq", NULL, &second)) != FMQ_OK; close(hoard[--hoarded]))
        CHECK_ERROR(result, FMQ_ERROR_LIMIT, "ulimit -n");
    while (hoarded > 0)
        close(hoard[--hoarded]);

    EXPECT_TEXTS(in, "patience");
    child_join(child);
    fmq_transport_free(second);
    link_close((struct link){transport, in, NULL});
}

static bool end_at_third_call(void *calls) {
    return ++*(int *)calls == 3;
}

CASE(a_wait_check_ends_a_wait_and_leaves_timeouts_alone, EACH_TRANSPORT) {
    struct link link = link_open("push", "pull");
    fmq_message *message = empty_message();
    int calls = 0;
    fmq_thread_set_wait_check(end_at_third_call, &calls);
    CHECK_EQ(fmq_channel_receive(link.connected, message, FMQ_WAIT_FOREVER), FMQ_INTERRUPTED);
    int64_t start = test_now_ms();
    CHECK_EQ(fmq_channel_receive(link.connected, message, 120), FMQ_TIMEOUT);
    CHECK(test_now_ms() - start >= 119);

    fmq_thread_set_wait_check(NULL, NULL);
    calls = 0;
    CHECK_EQ(fmq_channel_receive(link.connected, message, 120), FMQ_TIMEOUT);
    CHECK_EQ(calls, 0);
    fmq_message_free(message), link_close(link);
}

CASE(a_view_keeps_a_region_mapped, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *region;
    fmq_message *view;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, NULL, NULL, &region));
    CHECK_OK(fmq_message_new_region_view(region, &view));
    pattern_fill(fmq_region_data(region), MIB, 1);
    fmq_region_free(region), fmq_transport_free(transport);
    CHECK_PATTERN(view, MIB, 1);
    fmq_message_free(view);
}
