// The socket patterns.

#include "channels.h"

// A subscription takes a moment to reach the publisher. This returns once it has, with nothing left in the queue.
static void await_subscription(fmq_channel *publisher, fmq_channel *subscriber) {
    fmq_message *message = empty_message();
    CHECK_EVENTUALLY((SEND_TEXTS(publisher, "?"), fmq_channel_receive(subscriber, message, 0) == FMQ_OK));
    // The probes may have filled the queue.
    test_await_idle(0);
    SEND_TEXTS(publisher, "");
    do
        CHECK_OK(fmq_channel_receive(subscriber, message, PATIENCE_MS));
    while (fmq_message_size(message) > 0);
    fmq_message_free(message);
}

CASE(push_serves_its_peers_in_turn, EACH_TRANSPORT) {
    enum { WORKERS = 3, EACH = 20 };
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_bind(transport, "push", "data"), *workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = test_connect(transport, "pull", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == WORKERS);
    // The size tells the number.
    for (size_t number = 0; number < WORKERS * EACH; number++)
        pattern_send(out, number, 0);

    unsigned turns_seen = 0;
    for (size_t i = 0; i < WORKERS; i++) {
        fmq_message *first = receive_message(workers[i]);
        turns_seen |= 1u << fmq_message_size(first);
        for (size_t round = 1; round < EACH; round++)
            pattern_expect(workers[i], fmq_message_size(first) + round * WORKERS, 0);
        fmq_message_free(first);
        fmq_channel_free(workers[i]);
    }
    CHECK_EQ(turns_seen, (1u << WORKERS) - 1);
    fmq_channel_free(out);
    fmq_transport_free(transport);
}

CASE(a_busy_sender_does_not_starve_another, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_channel *quiet = test_connect(link.transport, "push", "link");
    for (size_t i = 0; i < 900; i++)
        pattern_send(link.connected, 10, i);
    SEND_TEXTS(quiet, "q");
    CHECK_EVENTUALLY(fmq_channel_peer_count(link.bound) == 2);
    test_await_idle(0);

    size_t position = 900;
    for (size_t i = 0; i <= 900; i++) {
        fmq_message *message = receive_message(link.bound);
        position = fmq_message_size(message) == 1 ? i : position;
        fmq_message_free(message);
    }
    CHECK(position < 200);
    fmq_channel_free(quiet);
    link_close(link);
}

CASE(pub_reaches_every_subscriber_and_keeps_nothing, EACH_TRANSPORT, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_bind(transport, "pub", "news"), *subscribers[3];
    pattern_send(out, 100, 0);
    // The last to join has read the probes, and the others have yet to.
    for (size_t i = 0; i < COUNT(subscribers); i++) {
        subscribers[i] = test_connect(transport, "sub", "news");
        expect_silence(subscribers[i]);
        await_subscription(out, subscribers[i]);
    }
    SEND_TEXTS(out, "start");
    pattern_send(out, 100000, 1);
    SEND_TEXTS(out, "two", "parts");

    for (size_t i = 0; i < COUNT(subscribers); i++) {
        fmq_message *message = empty_message();
        while (fmq_message_size(message) <= 1)
            CHECK_OK(fmq_channel_receive(subscribers[i], message, PATIENCE_MS));
        CHECK_EQ(fmq_message_size(message), strlen("start"));
        pattern_expect(subscribers[i], 100000, 1);
        EXPECT_TEXTS(subscribers[i], "two", "parts");
        fmq_message_free(message);
        fmq_channel_free(subscribers[i]);
    }
    fmq_channel_free(out);
    fmq_transport_free(transport);
}

CASE(pub_drops_for_a_stalled_subscriber_and_never_waits, EACH_TRANSPORT) {
    enum { SENT = 500, SIZE = 20000 };
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, "pub", 10), *in = channel_with_queues(transport, "sub", 10);
    CHECK_OK(fmq_channel_bind(out, test_address("news")));
    CHECK_OK(fmq_channel_connect(in, test_address("news")));
    await_subscription(out, in);
    for (size_t number = 0; number < SENT; number++) {
        fmq_message *message = pattern_message(transport, SIZE + number, number);
        CHECK_OK(fmq_channel_send(out, message, 0));
        fmq_message_free(message);
    }

    test_await_idle(0);
    fmq_message *message = empty_message();
    size_t received = 0;
    for (size_t last_size = 0; fmq_channel_receive(in, message, 300) == FMQ_OK; received++) {
        CHECK(fmq_message_size(message) > last_size);
        last_size = fmq_message_size(message);
        CHECK_PATTERN(message, last_size, last_size - SIZE);
    }
    CHECK(received >= 5 && received < SENT / 2);
    await_subscription(out, in);
    fmq_message_free(message);
    link_close((struct link){transport, out, in});
}

static void expect_subscription(fmq_channel *publisher, char action, const char *topic) {
    fmq_message *message = receive_message(publisher);
    const char *bytes = fmq_message_data(message);
    CHECK_EQ(fmq_message_size(message), 1 + strlen(topic));
    CHECK(bytes[0] == action && memcmp(bytes + 1, topic, strlen(topic)) == 0);
    fmq_message_free(message);
}

CASE(xsub_chooses_topics_and_xpub_sees_that, EACH_TRANSPORT) {
    struct link link = link_open("xpub", "xsub");
    SEND_TEXTS(link.connected, "\1muon");
    SEND_TEXTS(link.connected, "\1tpc");
    expect_subscription(link.bound, 1, "muon");
    expect_subscription(link.bound, 1, "tpc");
    SEND_TEXTS(link.bound, "calo", "muon");
    SEND_TEXTS(link.bound, "muon-3", "hits");
    EXPECT_TEXTS(link.connected, "muon-3", "hits");

    fmq_message *cancel;
    CHECK_OK(fmq_message_new_from(link.transport, "\0muon", 5, &cancel));
    send_and_free(link.connected, cancel);
    expect_subscription(link.bound, 0, "muon");
    SEND_TEXTS(link.bound, "muon-4");
    SEND_TEXTS(link.bound, "tpc");
    EXPECT_TEXTS(link.connected, "tpc");
    link_close(link);
}

CASE(xpub_sees_a_sub_come_and_go, EACH_TRANSPORT) {
    struct link link = link_open("xpub", "sub");
    expect_subscription(link.bound, 1, "");
    SEND_TEXTS(link.bound, "anything");
    EXPECT_TEXTS(link.connected, "anything");
    fmq_channel_free(link.connected);
    expect_subscription(link.bound, 0, "");
    link_close((struct link){link.transport, link.bound, NULL});
}

CASE(rep_answers_each_client, EACH_TRANSPORT) {
    struct link link = link_open("rep", "req");
    fmq_channel *other = test_connect(link.transport, "req", "link");
    for (size_t round = 0; round < 20; round++) {
        pattern_send(link.connected, 100, round);
        pattern_send(other, 5000, round);
        for (int i = 0; i < 2; i++)
            send_and_free(link.bound, receive_message(link.bound));
        pattern_expect(other, 5000, round);
        pattern_expect(link.connected, 100, round);
    }
    SEND_TEXTS(other, "two", "parts");
    EXPECT_TEXTS(link.bound, "two", "parts");
    SEND_TEXTS(link.bound, "and", "", "three");
    EXPECT_TEXTS(other, "and", "", "three");
    fmq_channel_free(other);
    link_close(link);
}

CASE(req_and_rep_must_take_turns, EACH_TRANSPORT) {
    struct link link = link_open("rep", "req");
    fmq_message *kept = pattern_message(link.transport, 100, 1), *spare = empty_message();
    CHECK_ERROR(fmq_channel_receive(link.connected, spare, 0), FMQ_ERROR_STATE, "req");
    CHECK_ERROR(fmq_channel_send(link.bound, kept, 0), FMQ_ERROR_STATE, "rep");
    SEND_TEXTS(link.connected, "question");
    CHECK_ERROR(fmq_channel_send(link.connected, kept, 0), FMQ_ERROR_STATE, "req");
    EXPECT_TEXTS(link.bound, "question");
    CHECK_ERROR(fmq_channel_receive(link.bound, spare, 0), FMQ_ERROR_STATE, "rep");
    send_and_free(link.bound, kept);
    pattern_expect(link.connected, 100, 1);
    fmq_message_free(spare);
    link_close(link);
}

CASE(router_tells_dealers_apart_by_identity, EACH_TRANSPORT) {
    struct link link = link_open("router", "dealer");
    fmq_channel *other;
    CHECK_OK(fmq_channel_new(link.transport, "other", "dealer", &other));
    CHECK_OK(fmq_channel_connect(other, test_address("link")));
    const char *first = channel_property(link.connected, "identity"), *second = channel_property(other, "identity");
    CHECK_CONTAINS(second, ".other.dealer");

    SEND_TEXTS(link.connected, "one");
    EXPECT_TEXTS(link.bound, first, "one");
    SEND_TEXTS(other, "two", "parts");
    EXPECT_TEXTS(link.bound, second, "two", "parts");
    SEND_TEXTS(link.bound, "nobody", "is dropped");
    SEND_TEXTS(link.bound, second, "to two");
    SEND_TEXTS(link.bound, first, "to", "one");
    EXPECT_TEXTS(link.connected, "to", "one");
    EXPECT_TEXTS(other, "to two");
    expect_silence(other);
    fmq_channel_free(other);
    link_close(link);
}

CASE(router_sees_the_envelope_of_req, EACH_TRANSPORT) {
    struct link link = link_open("router", "req");
    const char *client = channel_property(link.connected, "identity");
    SEND_TEXTS(link.connected, "question");
    EXPECT_TEXTS(link.bound, client, "", "question");
    SEND_TEXTS(link.bound, client, "", "answer");
    EXPECT_TEXTS(link.connected, "answer");
    link_close(link);
}

CASE(rep_returns_the_envelope_of_a_dealer, EACH_TRANSPORT) {
    struct link link = link_open("rep", "dealer");
    SEND_TEXTS(link.connected, "ticket 1", "", "first");
    SEND_TEXTS(link.connected, "", "second");
    EXPECT_TEXTS(link.bound, "first");
    SEND_TEXTS(link.bound, "1");
    EXPECT_TEXTS(link.bound, "second");
    SEND_TEXTS(link.bound, "2");
    EXPECT_TEXTS(link.connected, "ticket 1", "", "1");
    EXPECT_TEXTS(link.connected, "", "2");
    link_close(link);
}

CASE(pair_goes_both_ways_with_one_peer, EACH_TRANSPORT) {
    struct link link = link_open("pair", "pair");
    fmq_channel *third = test_connect(link.transport, "pair", "link");
    expect_silence(third);
    for (size_t i = 0; i < 10; i++) {
        pattern_send(link.bound, 100, i);
        pattern_send(link.connected, 200, i);
    }
    for (size_t i = 0; i < 10; i++) {
        pattern_expect(link.connected, 100, i);
        pattern_expect(link.bound, 200, i);
    }
    expect_silence(third);
    CHECK_EQ(fmq_channel_peer_count(link.bound), 1);
    fmq_channel_free(third);
    link_close(link);
}

CASE(one_way_types_refuse_the_other_way, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *message = empty_message();
    CHECK_ERROR(fmq_channel_send(link.bound, message, 0), FMQ_ERROR_STATE, "cannot send");
    CHECK_ERROR(fmq_channel_receive(link.connected, message, 0), FMQ_ERROR_STATE, "cannot receive");
    fmq_message_free(message);
    link_close(link);
}
