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
    fmq_config *config;
    fmq_transport *transport;
    CHECK_OK(fmq_config_new(&config));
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

CASE(the_hosts_random_numbers_are_left_alone, ZEROMQ_ONLY) {
    srand(1);
    int expected = rand();
    srand(1);
    link_close(link_open("router", "dealer"));
    CHECK_EQ(rand(), expected);
}
