// Closing a channel: what it waits for, and what it says when it drops messages.

#include "channels.h"

#include <stdatomic.h>

enum { LINGER_MS = 500, PROMPT_MS = 3000 };

static int64_t time_to_close(fmq_channel *channel) {
    int64_t start = test_now_ms();
    fmq_channel_free(channel);
    return test_now_ms() - start;
}

// What a case shares with the process that it sends from.
struct producer {
    char address[200];
    const char *socket_type, *linger;
    size_t count, size;
    atomic_bool may_start, has_sent;
};

static void produce(void *argument) {
    struct producer *plan = argument;
    CHECK_EVENTUALLY(plan->may_start);
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, plan->socket_type, plan->count);
    if (plan->linger)
        CHECK_OK(fmq_channel_set(out, "linger", plan->linger));
    CHECK_OK(fmq_channel_connect(out, plan->address));
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    for (size_t i = 0; i < plan->count; i++)
        pattern_send(out, plan->size, i);
    plan->has_sent = true;
    link_close((struct link){transport, NULL, out});
}

// Returns once the producer has queued everything, at a consumer whose own queue is short.
static struct link start_producer(struct producer given, const char *socket_type, const char *address, pid_t *child) {
    struct producer *plan = memcpy(child_shared(sizeof given), &given, sizeof given);
    *child = child_start(produce, plan);
    struct link link = {.transport = test_transport()};
    link.bound = channel_with_queues(link.transport, socket_type, 10);
    CHECK_OK(fmq_channel_bind(link.bound, address));
    strcpy(plan->address, channel_property(link.bound, "address"));
    plan->may_start = true;
    CHECK_EVENTUALLY(plan->has_sent);
    return link;
}

static void consume_slowly(const char *address, size_t count, size_t size) {
    log_capture();
    pid_t child;
    struct link link =
        start_producer((struct producer){.socket_type = "push", .count = count, .size = size}, "pull", address, &child);
    test_sleep_ms(2 * LINGER_MS);
    for (size_t i = 0; i < count; i++) {
        pattern_expect(link.bound, size, i);
        test_sleep_ms(i % 20 == 0);
    }
    child_join(child);
    link_close(link);
    CHECK_EQ(log_count("ERROR"), 0);
}

CASE(a_producer_exits_ahead_of_a_slow_consumer_on_ipc, EACH_TRANSPORT) {
    consume_slowly(test_address("data"), 3000, 1000);
}

CASE(a_producer_exits_ahead_of_a_slow_consumer_on_tcp, EACH_TRANSPORT, .labels = "faults") {
    consume_slowly(test_tcp_address(), 3000, 1000);
}

CASE(a_producer_exits_in_the_middle_of_large_messages, EACH_TRANSPORT) {
    consume_slowly(test_tcp_address(), 20, MIB);
}

CASE(a_producer_exits_while_its_peer_still_talks, EACH_TRANSPORT) {
    pid_t child;
    struct producer plan = {.socket_type = "pair", .count = 1000, .size = 1000};
    struct link link = start_producer(plan, "pair", test_tcp_address(), &child);
    CHECK_OK(fmq_channel_set(link.bound, "linger", "0"));
    for (size_t i = 0; i < plan.count; i++) {
        pattern_expect(link.bound, plan.size, i);
        fmq_message *reply = pattern_message(link.transport, 100, i);
        fmq_result result = fmq_channel_send(link.bound, reply, 0);
        CHECK(result == FMQ_OK || result == FMQ_TIMEOUT);
        fmq_message_free(reply);
        test_sleep_ms(i % 2);
    }
    child_join(child);
    link_close(link);
}

CASE(a_given_linger_is_obeyed_and_no_loss_is_silent, EACH_TRANSPORT, .labels = "faults") {
    log_capture();
    pid_t child;
    struct producer plan = {.socket_type = "push", .linger = "100", .count = 100, .size = 100000};
    struct link link = start_producer(plan, "pull", test_address("data"), &child);
    child_join(child);

    fmq_message *message = empty_message();
    size_t received = 0;
    for (; fmq_channel_receive(link.bound, message, 300) == FMQ_OK; received++)
        CHECK_PATTERN(message, plan.size, received);
    // shmem leaves the queue with the receiver.
    CHECK(test_on_shmem() ? received == plan.count : received < plan.count);
    CHECK_EQ(log_count("ERROR") > 0, received < plan.count);
    fmq_message_free(message);
    link_close(link);
}

CASE(a_producer_stops_waiting_when_its_consumer_leaves, EACH_TRANSPORT) {
    log_capture();
    pid_t child;
    struct producer plan = {.socket_type = "push", .count = 100, .size = 100000};
    link_close(start_producer(plan, "pull", test_tcp_address(), &child));
    child_join(child);
    CHECK(log_count("ERROR") > 0);
}

static atomic_int *stuck_ends;

static void flood_and_close(void *binds) {
    fmq_transport *transport = test_transport();
    fmq_channel *end = channel_with_queues(transport, "pair", 10);
    CHECK_OK(fmq_channel_bind(end, binds ? "@ipc://data" : "+ipc://data"));
    CHECK_EVENTUALLY(fmq_channel_peer_count(end) == 1);
    CHECK(channel_fill(end, 100000) >= 10);
    ++*stuck_ends;
    CHECK_EVENTUALLY(*stuck_ends == 2);
    CHECK(time_to_close(end) < PROMPT_MS);
    fmq_transport_free(transport);
}

CASE(two_closing_ends_do_not_wait_on_each_other, EACH_TRANSPORT, .labels = "faults") {
    stuck_ends = child_shared(sizeof *stuck_ends);
    pid_t child = child_start(flood_and_close, NULL);
    flood_and_close(&child);
    child_join(child);
}

CASE(closing_does_not_wait_on_a_reader_in_its_own_process, EACH_TRANSPORT, .labels = "faults") {
    const char *addresses[] = {test_tcp_address(), test_address("data"), "inproc://data"};
    fmq_transport *transport = test_transport();
    for (size_t i = 0; i < COUNT(addresses); i++) {
        fmq_channel *in = channel_with_queues(transport, "pull", 5), *out = channel_with_queues(transport, "push", 5);
        CHECK_OK(fmq_channel_bind(in, addresses[i]));
        CHECK_OK(fmq_channel_connect(out, channel_property(in, "address")));
        CHECK(channel_fill(out, 100000) >= 10);
        CHECK(time_to_close(out) < PROMPT_MS);
        for (size_t number = 0; number < 5; number++)
            pattern_expect(in, 100000, number);
        fmq_channel_free(in);
    }
    fmq_transport_free(transport);
}

CASE(what_fits_the_link_survives_an_immediate_close, EACH_TRANSPORT) {
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *in = test_bind(transport, "pull", "data");
    for (size_t i = 0; i < 30; i++) {
        fmq_channel *out = test_connect(transport, "push", "data");
        pattern_send(out, 300000, i);
        fmq_channel_free(out);
        pattern_expect(in, 300000, i);
    }
    link_close((struct link){transport, in, NULL});
    CHECK_EQ(log_count("ERROR"), 0);
}

CASE(with_no_peer_closing_lingers_and_logs_the_drop, EACH_TRANSPORT, .labels = "faults") {
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_connect(transport, "push", "nobody");
    for (size_t i = 0; i < 37; i++)
        pattern_send(out, 10, i);
    int64_t waited = time_to_close(out);
    CHECK(waited >= LINGER_MS && waited < PROMPT_MS);
    fmq_transport_free(transport);
    CHECK(log_count("ERROR") == 1 && log_count(" 37 ") == 1);
}

CASE(idle_channels_close_without_lingering, EACH_TRANSPORT) {
    log_capture();
    struct link link = link_open("pair", "pair");
    fmq_channel *lonely = test_connect(link.transport, "push", "nobody");
    SEND_TEXTS(link.bound, "done");
    EXPECT_TEXTS(link.connected, "done");
    fmq_channel *channels[] = {lonely, link.bound, link.connected};
    for (size_t i = 0; i < COUNT(channels); i++) {
        CHECK_OK(fmq_channel_set(channels[i], "linger", "20000"));
        CHECK(time_to_close(channels[i]) < PROMPT_MS);
    }
    fmq_transport_free(link.transport);
    CHECK_EQ(log_count("ERROR"), 0);
}
