// What only the zeromq transport has to get right.

#include "channels.h"

#include <sys/resource.h>

static void limit(int resource, rlim_t value) {
    struct rlimit limits;
    CHECK_EQ(getrlimit(resource, &limits), 0);
    limits.rlim_cur = value;
    CHECK_EQ(setrlimit(resource, &limits), 0);
}

CASE(a_transport_holds_more_channels_than_libzmq_allows_by_default, ZEROMQ_ONLY) {
    static fmq_channel *senders[1500];
    limit(RLIMIT_NOFILE, 2 * COUNT(senders) + 50);
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 10);
    CHECK_OK(fmq_channel_bind(in, "inproc://data"));
    for (size_t i = 0; i < COUNT(senders); i++) {
        CHECK_OK(fmq_channel_new(transport, "data", "push", &senders[i]));
        CHECK_OK(fmq_channel_connect(senders[i], "inproc://data"));
        pattern_send(senders[i], 10, i);
        pattern_expect(in, 10, i);
    }
    CHECK_EQ(fmq_channel_peer_count(in), COUNT(senders));
    for (size_t i = 0; i < COUNT(senders); i++)
        fmq_channel_free(senders[i]);
    link_close((struct link){transport, in, NULL});
}

CASE(several_io_threads_serve_many_peers, ZEROMQ_ONLY) {
    fmq_config *config = test_config();
    fmq_transport *transport;
    CHECK_OK(fmq_config_set_int(config, "io-threads", 4));
    CHECK_OK(fmq_transport_new("zeromq", config, &transport));
    fmq_config_free(config);
    fmq_channel *in = test_bind(transport, "pull", "data"), *senders[50];
    for (int round = 0; round < 5; round++) {
        for (size_t i = 0; i < COUNT(senders); i++)
            senders[i] = test_connect(transport, "push", "data");
        CHECK_EVENTUALLY(fmq_channel_peer_count(in) == COUNT(senders));
        for (size_t i = 0; i < COUNT(senders); i++) {
            CHECK_EVENTUALLY(fmq_channel_peer_count(senders[i]) == 1);
            pattern_send(senders[i], 1000, i);
            fmq_channel_free(senders[i]);
            pattern_expect(in, 1000, i);
        }
        CHECK_EVENTUALLY(fmq_channel_peer_count(in) == 0);
    }
    link_close((struct link){transport, in, NULL});
}

CASE(a_full_receiver_reads_a_closed_link_to_its_end, ZEROMQ_ONLY) {
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 1), *out = test_connect(transport, "push", "data");
    CHECK_OK(fmq_channel_bind(in, test_address("data")));
    // The receiver stops reading during the pause, so the rest is in the kernel when the sender hangs up.
    for (size_t i = 0; i < 20; i++) {
        pattern_send(out, 1000, i);
        test_sleep_ms(i == 2 ? 200 : 0);
    }
    fmq_channel_free(out);
    test_sleep_ms(100);
    for (size_t i = 0; i < 20; i++)
        pattern_expect(in, 1000, i);
    link_close((struct link){transport, in, NULL});
}

CASE(a_publisher_drops_nothing_for_a_subscriber_that_keeps_up, ZEROMQ_ONLY) {
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, "xpub", 10), *in = test_connect(transport, "sub", "news");
    CHECK_OK(fmq_channel_bind(out, test_address("news")));
    EXPECT_TEXTS(out, "\1");
    // Ten of these take less than the millisecond after which libzmq would find by itself that there is room.
    for (size_t i = 0; i < 200; i++) {
        pattern_send(out, 100, i);
        pattern_expect(in, 100, i);
    }
    link_close((struct link){transport, out, in});
}

CASE(a_second_peer_of_one_identity_waits_and_the_log_says_so, ZEROMQ_ONLY) {
    log_capture();
    fmq_config *config = test_config();
    fmq_transport *transport;
    CHECK_OK(fmq_config_set_string(config, "id", "twin"));
    CHECK_OK(fmq_transport_new("zeromq", config, &transport));
    fmq_config_free(config);
    fmq_channel *router = test_bind(transport, "router", "data"), *first = test_connect(transport, "dealer", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(router) == 1);
    fmq_channel *second = test_connect(transport, "dealer", "data");
    SEND_TEXTS(second, "me too");
    CHECK_EVENTUALLY(log_count("twin.data.dealer") == 1);
    expect_silence(router);
    fmq_channel_free(first);
    EXPECT_TEXTS(router, "twin.data.dealer", "me too");
    link_close((struct link){transport, router, second});
}

CASE(the_hosts_random_numbers_are_left_alone, ZEROMQ_ONLY) {
    srand(1);
    int expected = rand();
    srand(1);
    link_close(link_open("router", "dealer"));
    CHECK_EQ(rand(), expected);
}
