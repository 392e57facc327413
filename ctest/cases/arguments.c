// Null and out-of-range arguments to messages, channels, pollers and regions. None may harm what the call was given.

#include "channels.h"

#define CHECK_NULL_REFUSED(call) CHECK_ERROR(call, FMQ_ERROR_INVALID, "null")

CASE(message_calls_refuse_null, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_message *message = pattern_message(transport, 100, 1), *out = NULL;
    CHECK_NULL_REFUSED(fmq_message_new(transport, 1, NULL));
    CHECK_NULL_REFUSED(fmq_message_new_from(transport, NULL, 1, &out));
    CHECK_NULL_REFUSED(fmq_message_allocate(NULL, transport, 1, 0, 0));
    CHECK_NULL_REFUSED(fmq_message_allocate(message, NULL, 1, 0, 0));
    CHECK_NULL_REFUSED(fmq_message_wrap(message, transport, NULL, 1, NULL, NULL));
    CHECK_NULL_REFUSED(fmq_message_share(message, NULL));
    CHECK_NULL_REFUSED(fmq_message_share(NULL, message));
    CHECK_NULL_REFUSED(fmq_message_move(NULL, message));
    CHECK_NULL_REFUSED(fmq_message_make_writable(message, NULL));
    CHECK_NULL_REFUSED(fmq_message_shrink(NULL, 0));
    CHECK_NULL_REFUSED(fmq_message_new_block(NULL, &out, 1, NULL, &out));
    CHECK_NULL_REFUSED(fmq_parts_clear(NULL));
    CHECK(out == NULL && fmq_message_reference_count(message) == 1);

    CHECK_OK(fmq_message_share(message, message));
    CHECK_OK(fmq_message_move(message, message));
    CHECK_PATTERN(message, 100, 1);
    fmq_message_free(message);
    fmq_transport_free(transport);
}

CASE(channel_calls_refuse_null, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *message = pattern_message(link.transport, 100, 1);
    fmq_channel *out = NULL;
    CHECK_NULL_REFUSED(fmq_channel_new(link.transport, NULL, "push", &out));
    CHECK_NULL_REFUSED(fmq_channel_new(link.transport, "data", NULL, &out));
    CHECK_NULL_REFUSED(fmq_channel_set(link.bound, "linger", NULL));
    CHECK_NULL_REFUSED(fmq_channel_get(link.bound, "linger", NULL));
    CHECK_NULL_REFUSED(fmq_channel_bind(link.bound, NULL));
    CHECK_NULL_REFUSED(fmq_channel_connect(NULL, "inproc://data"));
    CHECK_NULL_REFUSED(fmq_channel_send(link.connected, NULL, 0));
    CHECK_NULL_REFUSED(fmq_channel_send_parts(link.connected, NULL, 1, 0));
    CHECK_NULL_REFUSED(fmq_channel_send_many(link.connected, &message, 1, 0, NULL));
    CHECK_NULL_REFUSED(fmq_channel_descriptor(link.bound, NULL));
    CHECK_NULL_REFUSED(fmq_channel_events(link.bound, NULL));

    send_and_free(link.connected, message);
    CHECK_NULL_REFUSED(fmq_channel_receive(link.bound, NULL, PATIENCE_MS));
    CHECK_NULL_REFUSED(fmq_channel_receive_parts(link.bound, NULL, PATIENCE_MS));
    pattern_expect(link.bound, 100, 1);
    CHECK(out == NULL);
    link_close(link);
}

CASE(impossible_sizes_are_refused, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_message *message = empty_message();
    fmq_region *region = NULL;
    CHECK_ERROR(fmq_message_allocate(message, transport, SIZE_MAX, 0, 0), FMQ_ERROR_LIMIT, "limit");
    CHECK_ERROR(fmq_message_allocate(message, transport, 10, 48, 0), FMQ_ERROR_INVALID, "power of two");
    CHECK_ERROR(fmq_message_allocate(message, transport, 10, SIZE_MAX / 2 + 1, 0), FMQ_ERROR_INVALID, "alignment");
    CHECK_ERROR(fmq_region_new(transport, 0, NULL, NULL, NULL, &region), FMQ_ERROR_INVALID, "region");
    CHECK_ERROR(fmq_region_new(transport, SIZE_MAX, NULL, NULL, NULL, &region), FMQ_ERROR_INVALID, "region");
    CHECK(region == NULL);
    fmq_message_free(message);
    fmq_transport_free(transport);
}

CASE(wrong_names_and_values_are_quoted, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *channel = channel_with_queues(transport, "push", 10), *out;
    CHECK_ERROR(fmq_channel_new(transport, "data", "shove", &out), FMQ_ERROR_CONFIG, "shove");
    CHECK_ERROR(fmq_channel_set(channel, "sndBufSize", "-1"), FMQ_ERROR_CONFIG, "sndBufSize");
    CHECK_ERROR(fmq_channel_set(channel, "sndBufSize", "many"), FMQ_ERROR_CONFIG, "many");
    CHECK_ERROR(fmq_channel_set(channel, "sndBufSise", "1"), FMQ_ERROR_CONFIG, "sndBufSize");
    CHECK_TEXT(channel_property(channel, "sndBufSize"), "10");

    const char *addresses[] = {"udp://127.0.0.1:1", "tcp://127.0.0.1", "tcp://127.0.0.1:70000", "tcp://*:5555",
                               "ipc://"};
    for (size_t i = 0; i < COUNT(addresses); i++)
        CHECK_ERROR(fmq_channel_connect(channel, addresses[i]), FMQ_ERROR_CONFIG, addresses[i]);
    CHECK_ERROR(fmq_channel_bind(channel, test_format("ipc://%0200d", 0)), FMQ_ERROR_CONFIG, "107 bytes");
    CHECK_ERROR(fmq_channel_bind(channel, "ipc:///no/such/folder/x"), FMQ_ERROR_SYSTEM, "/no/such/folder/x");
    link_close((struct link){transport, channel, NULL});
}

CASE(numbers_out_of_range_are_refused, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_poller *poller;
    uint64_t count;
    uint32_t events;
    CHECK_ERROR(fmq_channel_counter(link.bound, 99, &count), FMQ_ERROR_INVALID, "99");
    CHECK_OK(fmq_poller_new(&poller));
    CHECK_ERROR(fmq_poller_wait(poller, 0), FMQ_ERROR_STATE, "no channels");
    CHECK_EQ(fmq_poller_add(poller, link.bound, 64), FMQ_ERROR_INVALID);
    CHECK_ERROR(fmq_poller_events(poller, 0, &events), FMQ_ERROR_INVALID, "index 0");
    fmq_poller_free(poller);
    link_close(link);
}
