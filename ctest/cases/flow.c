// Timeouts, interrupts, queue sizes and counters.

#include "channels.h"

#include <pthread.h>

#define CHECK_WAITS(call, result, milliseconds)                                                                        \
    do {                                                                                                               \
        int64_t start = test_now_ms();                                                                                 \
        CHECK_EQ(call, result);                                                                                        \
        CHECK(test_now_ms() - start >= (milliseconds) && test_now_ms() - start < (milliseconds) + 2000);               \
    } while (0)

// Two ends that have no peer, so that every transfer must wait.
static struct link strangers(void) {
    fmq_transport *transport = test_transport();
    return (struct link){transport, test_bind(transport, "push", "here"), test_connect(transport, "pull", "there")};
}

CASE(a_timeout_is_kept_and_loses_nothing, EACH_TRANSPORT) {
    struct link ends = strangers();
    fmq_message *kept = pattern_message(ends.transport, 1000, 1), *spare = empty_message();
    for (int timeout = 0; timeout <= 120; timeout += 60) {
        CHECK_WAITS(fmq_channel_send(ends.bound, kept, timeout), FMQ_TIMEOUT, timeout);
        CHECK_WAITS(fmq_channel_receive(ends.connected, spare, timeout), FMQ_TIMEOUT, timeout);
    }
    CHECK_OK(fmq_channel_set(ends.bound, "sndTimeoutMs", "70"));
    CHECK_OK(fmq_channel_set(ends.connected, "rcvTimeoutMs", "90"));
    CHECK_WAITS(fmq_channel_send(ends.bound, kept, FMQ_WAIT_DEFAULT), FMQ_TIMEOUT, 70);
    CHECK_WAITS(fmq_channel_receive(ends.connected, spare, FMQ_WAIT_DEFAULT), FMQ_TIMEOUT, 90);
    CHECK_PATTERN(kept, 1000, 1);
    fmq_message_free(spare);
    fmq_message_free(kept);
    link_close(ends);
}

static void *send_until_interrupted(void *channel) {
    fmq_message *message = pattern_message(fmq_channel_transport(channel), 1000, 1);
    CHECK_EQ(fmq_channel_send(channel, message, FMQ_WAIT_FOREVER), FMQ_INTERRUPTED);
    CHECK_PATTERN(message, 1000, 1);
    fmq_message_free(message);
    return NULL;
}

static void *receive_until_interrupted(void *channel) {
    fmq_message *message = empty_message();
    CHECK_EQ(fmq_channel_receive(channel, message, FMQ_WAIT_FOREVER), FMQ_INTERRUPTED);
    fmq_message_free(message);
    return NULL;
}

CASE(an_interrupt_ends_every_wait_until_the_resume, EACH_TRANSPORT) {
    struct link ends = strangers();
    pthread_t sender, receiver;
    CHECK_EQ(pthread_create(&sender, NULL, send_until_interrupted, ends.bound), 0);
    CHECK_EQ(pthread_create(&receiver, NULL, receive_until_interrupted, ends.connected), 0);
    test_sleep_ms(100);
    CHECK_OK(fmq_transport_interrupt(ends.transport));
    CHECK_WAITS(pthread_join(sender, NULL) + pthread_join(receiver, NULL), 0, 0);
    receive_until_interrupted(ends.connected);

    CHECK_OK(fmq_transport_resume(ends.transport));
    expect_silence(ends.connected);
    link_close(ends);
}

CASE(a_transfer_that_need_not_wait_ignores_an_interrupt, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    CHECK_OK(fmq_transport_interrupt(link.transport));
    SEND_TEXTS(link.connected, "last words");
    uint32_t events;
    CHECK_EVENTUALLY(fmq_channel_events(link.bound, &events) == FMQ_OK && events == FMQ_EVENT_INPUT);
    EXPECT_TEXTS(link.bound, "last words");
    link_close(link);
}

static void ignore(int signal) {
    (void)signal;
}

CASE(the_hosts_signals_do_not_end_a_wait, EACH_TRANSPORT) {
    struct link ends = strangers();
    fmq_message *message = empty_message();
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL), 0);
    ualarm(1000, 1000);
    CHECK_WAITS(fmq_channel_receive(ends.connected, message, 100), FMQ_TIMEOUT, 100);
    ualarm(0, 0);
    fmq_message_free(message);
    link_close(ends);
}

static struct link link_with_queues(unsigned size, const char *address) {
    struct link link = {.transport = test_transport()};
    link.bound = channel_with_queues(link.transport, "pull", size);
    link.connected = channel_with_queues(link.transport, "push", size);
    CHECK_OK(fmq_channel_bind(link.bound, address));
    CHECK_OK(fmq_channel_connect(link.connected, address));
    CHECK_EVENTUALLY(fmq_channel_peer_count(link.connected) == 1);
    return link;
}

CASE(a_link_holds_both_queues_and_then_pushes_back, EACH_TRANSPORT) {
    struct link link = link_with_queues(5, "inproc://data");
    for (int round = 0; round < 2; round++) {
        CHECK_EQ(channel_fill(link.connected, 1000), 10);
        for (size_t i = 0; i < 10; i++)
            pattern_expect(link.bound, 1000, i);
    }
    link_close(link);
}

CASE(a_queue_size_of_zero_is_no_limit, EACH_TRANSPORT) {
    struct link link = link_with_queues(0, test_address("data"));
    for (size_t i = 0; i < 50000; i++)
        pattern_send(link.connected, 100, i);
    for (size_t i = 0; i < 50000; i++)
        pattern_expect(link.bound, 100, i);
    link_close(link);
}

enum { STREAMED = 20000 };

static void *send_a_stream(void *channel) {
    for (size_t i = 0; i < STREAMED; i++)
        pattern_send(channel, i % 1500, i);
    return NULL;
}

CASE(a_stream_passes_through_the_smallest_queues, EACH_TRANSPORT, .timeout_s = 60) {
    struct link link = link_with_queues(1, test_address("data"));
    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, send_a_stream, link.connected), 0);
    for (size_t i = 0; i < STREAMED; i++)
        pattern_expect(link.bound, i % 1500, i);
    CHECK_EQ(pthread_join(sender, NULL), 0);
    link_close(link);
}

CASE(push_passes_over_a_full_peer, EACH_TRANSPORT) {
    struct link link = link_with_queues(2, test_address("stalled"));
    size_t stuck = channel_fill(link.connected, 100000);
    CHECK(stuck >= 4 && stuck < 30);
    fmq_channel *willing = test_bind(link.transport, "pull", "willing");
    CHECK_OK(fmq_channel_connect(link.connected, test_address("willing")));
    for (size_t i = 0; i < 20; i++) {
        pattern_send(link.connected, 100000, i);
        pattern_expect(willing, 100000, i);
    }
    for (size_t i = 0; i < stuck; i++)
        pattern_expect(link.bound, 100000, i);
    fmq_channel_free(willing);
    link_close(link);
}

static uint64_t counter(const fmq_channel *channel, uint32_t which) {
    uint64_t value;
    CHECK_OK(fmq_channel_counter(channel, which, &value));
    return value;
}

CASE(counters_count_whole_messages_that_moved, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    SEND_TEXTS(link.connected, "12345");
    SEND_TEXTS(link.connected, "12", "", "345");
    EXPECT_TEXTS(link.bound, "12345");
    EXPECT_TEXTS(link.bound, "12", "", "345");
    expect_silence(link.bound);
    CHECK_EQ(counter(link.connected, FMQ_COUNTER_MESSAGES_SENT), 2);
    CHECK_EQ(counter(link.connected, FMQ_COUNTER_BYTES_SENT), 10);
    CHECK_EQ(counter(link.connected, FMQ_COUNTER_MESSAGES_RECEIVED), 0);
    CHECK_EQ(counter(link.bound, FMQ_COUNTER_MESSAGES_RECEIVED), 2);
    CHECK_EQ(counter(link.bound, FMQ_COUNTER_BYTES_RECEIVED), 10);
    CHECK_EQ(counter(link.bound, FMQ_COUNTER_BYTES_SENT), 0);
    link_close(link);
}
