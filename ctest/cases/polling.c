// The poller, and the descriptor for outside event loops.

#include "channels.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

static fmq_poller *poller_of(fmq_channel *channel, uint32_t events) {
    fmq_poller *poller;
    CHECK_OK(fmq_poller_new(&poller));
    CHECK_OK(fmq_poller_add(poller, channel, events));
    return poller;
}

static uint32_t found(const fmq_poller *poller, size_t index) {
    uint32_t events;
    CHECK_OK(fmq_poller_events(poller, index, &events));
    return events;
}

static uint32_t events_of(fmq_channel *channel) {
    uint32_t events;
    CHECK_OK(fmq_channel_events(channel, &events));
    return events;
}

static void *send_after_a_while(void *channel) {
    test_sleep_ms(30);
    SEND_TEXTS(channel, "late");
    return NULL;
}

CASE(a_poller_wakes_for_either_transport, EACH_TRANSPORT, .labels = "faults") {
    struct link own = link_open("pull", "push");
    fmq_transport *transport = test_transport_of(test_on_shmem() ? "zeromq" : "shmem");
    struct link other = {transport, test_bind(transport, "pull", "other"), test_connect(transport, "push", "other")};
    fmq_poller *poller = poller_of(own.bound, FMQ_EVENT_INPUT);
    CHECK_OK(fmq_poller_add(poller, other.bound, FMQ_EVENT_INPUT));

    for (size_t round = 0; round < 4; round++) {
        CHECK_EQ(fmq_poller_wait(poller, 10), FMQ_TIMEOUT);
        struct link *active = round % 2 ? &other : &own;
        pthread_t sender;
        CHECK_EQ(pthread_create(&sender, NULL, send_after_a_while, active->connected), 0);
        CHECK_OK(fmq_poller_wait(poller, FMQ_WAIT_FOREVER));
        CHECK(found(poller, round % 2) == FMQ_EVENT_INPUT && found(poller, 1 - round % 2) == 0);
        // It reports a level, and not an edge.
        CHECK_OK(fmq_poller_wait(poller, 0));
        EXPECT_TEXTS(active->bound, "late");
        CHECK_EQ(pthread_join(sender, NULL), 0);
    }
    fmq_poller_free(poller);
    link_close(other);
    link_close(own);
}

enum { MANY = 20, SCATTERED = 2000 };

// Now and then it pauses, so that the poller sleeps.
static void *scatter(void *outputs) {
    for (size_t i = 0; i < SCATTERED; i++) {
        pattern_send(((fmq_channel **)outputs)[i * i % MANY], 100, i * i % MANY);
        if (i % 16 == 0)
            usleep(200);
    }
    return NULL;
}

CASE(a_poller_of_many_misses_nothing_that_another_call_has_seen, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *inputs[MANY], *outputs[MANY];
    fmq_poller *poller;
    CHECK_OK(fmq_poller_new(&poller));
    for (size_t i = 0; i < MANY; i++) {
        inputs[i] = test_bind(transport, "pull", test_format("data%zu", i));
        outputs[i] = test_connect(transport, "push", test_format("data%zu", i));
        CHECK_OK(fmq_poller_add(poller, inputs[i], FMQ_EVENT_INPUT));
    }
    CHECK_OK(fmq_poller_add(poller, inputs[1], FMQ_EVENT_INPUT));

    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, scatter, outputs), 0);
    for (size_t received = 0; received < SCATTERED;) {
        // This may use up the signal of a channel that the poller has found idle.
        events_of(inputs[received % MANY]);
        CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
        for (size_t i = 0; i < MANY; i++) {
            if (found(poller, i)) {
                pattern_expect(inputs[i], 100, i);
                received++;
            }
        }
    }
    CHECK_EQ(pthread_join(sender, NULL), 0);
    CHECK_EQ(fmq_poller_wait(poller, 10), FMQ_TIMEOUT);
    fmq_poller_free(poller);
    for (size_t i = 0; i < MANY; i++) {
        fmq_channel_free(outputs[i]);
        fmq_channel_free(inputs[i]);
    }
    fmq_transport_free(transport);
}

static void *trickle(void *channel) {
    for (size_t i = 0; i < SCATTERED; i++) {
        usleep(i % 100);
        pattern_send(channel, 100, i);
    }
    return NULL;
}

CASE(a_channel_that_is_polled_twice_misses_no_input, SHMEM_ONLY) {
    struct link link = link_open("pair", "pair");
    CHECK_EVENTUALLY(fmq_channel_peer_count(link.bound) == 1);
    channel_fill(link.bound, 8);
    fmq_poller *poller = poller_of(link.bound, FMQ_EVENT_INPUT);
    CHECK_OK(fmq_poller_add(poller, link.bound, FMQ_EVENT_OUTPUT));
    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, trickle, link.connected), 0);
    for (size_t i = 0; i < SCATTERED; i++) {
        CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
        CHECK(found(poller, 0) == FMQ_EVENT_INPUT && found(poller, 1) == 0);
        pattern_expect(link.bound, 100, i);
    }
    CHECK_EQ(pthread_join(sender, NULL), 0);
    fmq_poller_free(poller);
    link_close(link);
}

CASE(a_poller_follows_a_channel_whose_socket_is_made_anew, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 10), *out = channel_with_queues(transport, "push", 10);
    fmq_poller *poller = poller_of(in, FMQ_EVENT_INPUT);
    CHECK_EQ(fmq_poller_wait(poller, 10), FMQ_TIMEOUT);
    CHECK_OK(fmq_channel_set(in, "sequence", "true"));
    CHECK_OK(fmq_channel_set(out, "sequence", "true"));
    CHECK_OK(fmq_channel_bind(in, test_address("data")));
    CHECK_OK(fmq_channel_connect(out, test_address("data")));

    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, send_after_a_while, out), 0);
    CHECK_OK(fmq_poller_wait(poller, FMQ_WAIT_FOREVER));
    EXPECT_TEXTS(in, "late");
    CHECK_EQ(pthread_join(sender, NULL), 0);
    fmq_poller_free(poller);
    link_close((struct link){transport, out, in});
}

CASE(a_poller_reports_room_to_send, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, "push", 2), *in = channel_with_queues(transport, "pull", 2);
    CHECK_OK(fmq_channel_bind(out, test_address("data")));
    fmq_poller *poller = poller_of(out, FMQ_EVENT_INPUT | FMQ_EVENT_OUTPUT);
    CHECK_EQ(fmq_poller_wait(poller, 10), FMQ_TIMEOUT);
    CHECK_OK(fmq_channel_connect(in, test_address("data")));
    CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
    CHECK_EQ(found(poller, 0), FMQ_EVENT_OUTPUT);

    size_t queued = channel_fill(out, 100000);
    CHECK_EQ(fmq_poller_wait(poller, 10), FMQ_TIMEOUT);
    for (size_t i = 0; i < queued; i++)
        pattern_expect(in, 100000, i);
    CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
    fmq_poller_free(poller);
    link_close((struct link){transport, out, in});
}

CASE(a_poller_stops_for_an_interrupt_or_a_closed_channel, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_poller *poller = poller_of(link.bound, FMQ_EVENT_INPUT);
    CHECK_OK(fmq_transport_interrupt(link.transport));
    CHECK_EQ(fmq_poller_wait(poller, FMQ_WAIT_FOREVER), FMQ_INTERRUPTED);
    link_close(link);
    CHECK_ERROR(fmq_poller_wait(poller, 0), FMQ_ERROR_STATE, "closed");
    fmq_poller_free(poller);
}

CASE(events_follow_the_turns_of_req_and_rep, EACH_TRANSPORT) {
    struct link link = link_open("rep", "req");
    CHECK(events_of(link.connected) == FMQ_EVENT_OUTPUT && events_of(link.bound) == 0);
    SEND_TEXTS(link.connected, "question");
    CHECK_EQ(events_of(link.connected), 0);
    CHECK_EVENTUALLY(events_of(link.bound) == FMQ_EVENT_INPUT);
    EXPECT_TEXTS(link.bound, "question");
    CHECK_EQ(events_of(link.bound), FMQ_EVENT_OUTPUT);
    link_close(link);
}

static struct pollfd watch(fmq_channel *channel) {
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(fmq_channel_descriptor(channel, &watched.fd));
    return watched;
}

CASE(the_descriptor_is_quiet_until_something_arrives, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    struct pollfd watched = watch(link.bound);
    for (int round = 0; round < 3; round++) {
        CHECK_EVENTUALLY(events_of(link.bound) == 0 && poll(&watched, 1, 20) == 0);
        SEND_TEXTS(link.connected, "news");
        CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
        EXPECT_TEXTS(link.bound, "news");
    }
    link_close(link);
}

enum { STREAMED = 5000 };

// Sleeps on the descriptor after each send that fails.
static void *send_from_a_poll_loop(void *channel) {
    struct pollfd watched = watch(channel);
    for (size_t i = 0; i < STREAMED; i++) {
        fmq_message *message = pattern_message(fmq_channel_transport(channel), 2000, i);
        for (fmq_result result; (result = fmq_channel_send(channel, message, 0)) != FMQ_OK;)
            CHECK(result == FMQ_TIMEOUT && poll(&watched, 1, PATIENCE_MS) == 1);
        fmq_message_free(message);
    }
    return NULL;
}

CASE(event_loops_at_both_ends_miss_no_wake_up, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, "push", 3), *in = channel_with_queues(transport, "pull", 3);
    CHECK_OK(fmq_channel_bind(out, test_address("data")));
    CHECK_OK(fmq_channel_connect(in, test_address("data")));
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    CHECK_EQ(epoll_ctl(loop, EPOLL_CTL_ADD, watch(in).fd, &event), 0);

    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, send_from_a_poll_loop, out), 0);
    for (size_t i = 0; i < STREAMED; i++) {
        while (events_of(in) == 0)
            CHECK_EQ(epoll_wait(loop, &event, 1, PATIENCE_MS), 1);
        pattern_expect(in, 2000, i);
    }
    CHECK_EQ(pthread_join(sender, NULL), 0);
    close(loop);
    link_close((struct link){transport, out, in});
}
