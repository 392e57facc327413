// Each function of the C guide does what the guide says.

#include "channels.h"
#include "guide-code.h"

CASE(messages, EACH_TRANSPORT) {
    fmq_transport *transport = open_transport(test_kind(), test_session());
    fmq_channel *output = open_output(transport, test_address("data"));
    fmq_channel *input = test_connect(transport, "pull", "data");
    send_counts(output, 50);
    sleep_until_input(input);
    test_await_idle(0);
    CHECK_EQ(receive_until_silence(input), 50 * sizeof(uint64_t));
    link_close((struct link){transport, output, input});
}

CASE(multipart, EACH_TRANSPORT) {
    struct link link = link_open("pair", "pair");
    SEND_TEXTS(link.bound, "body");
    forward_with_header(link.connected, link.connected, "header");
    EXPECT_TEXTS(link.bound, "header", "body");
    SEND_TEXTS(link.bound, "1", "22", "333");
    CHECK_EQ(size_of_last_part(link.connected), 3);
    link_close(link);
}

CASE(regions, EACH_TRANSPORT) {
    struct link link = link_open("push", "pull");
    fmq_region *region = open_region(link.bound, MIB);
    atomic_bool is_out = false;
    pattern_fill((char *)fmq_region_data(region) + KIB, 4 * KIB, 7);
    send_block(link.bound, region, KIB, 4 * KIB, &is_out);
    pattern_expect(link.connected, 4 * KIB, 7);
    CHECK_EVENTUALLY(!is_out);
    fmq_region_free(region);
    link_close(link);
}

CASE(polling, EACH_TRANSPORT) {
    struct link link = link_open("pair", "pair");
    fmq_poller *poller = watch_inputs((fmq_channel *[]){link.bound, link.connected}, 2);
    SEND_TEXTS(link.bound, "news");
    CHECK_EQ(first_ready_input(poller), 1);
    EXPECT_TEXTS(link.connected, "news");
    fmq_poller_free(poller);
    link_close(link);
}
