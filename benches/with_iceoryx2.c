// library.h on iceoryx2's C API: a publisher that waits for its one subscriber, whose queue is as long as libfmq's.
//
// Messages have a fixed size, handles lie on the stack, and a receiver spins.

#include "library.h"

#include <iox2/iceoryx2.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { QUEUE = 2000 };

// A service needs the size of its messages, so the first transfer opens it.
static struct channel {
    const char *socket_type, *address;
    bool binds;
    iox2_port_factory_pub_sub_h services[2];
    iox2_publisher_h publisher;
    iox2_subscriber_h subscriber;
} only_channel;

static iox2_node_h node;

static void check(int result) {
    if (result != IOX2_OK)
        fail("a call of iceoryx2 failed");
}

void library_open(const char *transport, const char *session) {
    (void)transport, (void)session;
    iox2_set_log_level(iox2_log_level_e_ERROR);
    check(iox2_node_builder_create(iox2_node_builder_new(NULL), NULL, iox2_service_type_e_IPC, &node));
}

struct channel *library_channel(const char *socket_type, bool bind, const char *address) {
    only_channel = (struct channel){.socket_type = socket_type, .address = address, .binds = bind};
    return &only_channel;
}

static iox2_port_factory_pub_sub_h *open_service(struct channel *channel, bool from_binder, size_t size) {
    char text[100];
    iox2_service_name_h name;
    check(
        iox2_service_name_new(NULL, text, snprintf(text, sizeof text, "%s/%d", channel->address, from_binder), &name));
    iox2_service_builder_pub_sub_h builder =
        iox2_service_builder_pub_sub(iox2_node_service_builder(&node, NULL, iox2_cast_service_name_ptr(name)));
    check(iox2_service_builder_pub_sub_set_payload_type_details(&builder, iox2_type_variant_e_FIXED_SIZE, "bytes", 5,
                                                                size, 8));
    iox2_service_builder_pub_sub_set_max_publishers(&builder, 1);
    iox2_service_builder_pub_sub_set_max_subscribers(&builder, 1);
    iox2_service_builder_pub_sub_set_subscriber_max_buffer_size(&builder, QUEUE);
    iox2_service_builder_pub_sub_set_enable_safe_overflow(&builder, false);
    check(iox2_service_builder_pub_sub_open_or_create(builder, NULL, &channel->services[from_binder]));
    iox2_service_name_drop(name);
    return &channel->services[from_binder];
}

static void open_ports(struct channel *channel, size_t size) {
    if (strcmp(channel->socket_type, "push") != 0) {
        iox2_port_factory_pub_sub_h *service = open_service(channel, !channel->binds, size);
        check(iox2_port_factory_subscriber_builder_create(iox2_port_factory_pub_sub_subscriber_builder(service, NULL),
                                                          NULL, &channel->subscriber));
    }
    if (strcmp(channel->socket_type, "pull") != 0) {
        iox2_port_factory_pub_sub_h *service = open_service(channel, channel->binds, size);
        iox2_port_factory_publisher_builder_h builder = iox2_port_factory_pub_sub_publisher_builder(service, NULL);
        iox2_port_factory_publisher_builder_backpressure_strategy(&builder,
                                                                  iox2_backpressure_strategy_e_RETRY_UNTIL_DELIVERED);
        check(iox2_port_factory_publisher_builder_create(builder, NULL, &channel->publisher));
        while (iox2_port_factory_pub_sub_dynamic_config_number_of_subscribers(service) == 0)
            sched_yield();
    }
}

void library_close(void) {
    if (only_channel.publisher)
        iox2_publisher_drop(only_channel.publisher);
    if (only_channel.subscriber)
        iox2_subscriber_drop(only_channel.subscriber);
    for (size_t i = 0; i < 2; i++)
        if (only_channel.services[i])
            iox2_port_factory_pub_sub_drop(only_channel.services[i]);
    iox2_node_drop(node);
}

void send_one(struct channel *channel, size_t size, uint64_t number) {
    if (!channel->publisher)
        open_ports(channel, size);
    iox2_sample_mut_t storage;
    iox2_sample_mut_h sample;
    void *data;
    check(iox2_publisher_loan_slice_uninit(&channel->publisher, &storage, &sample, 1));
    iox2_sample_mut_payload_mut(&sample, &data, NULL);
    memcpy(data, &number, sizeof number);
    check(iox2_sample_mut_send(sample, NULL));
}

uint64_t receive_one(struct channel *channel, size_t size) {
    if (!channel->subscriber)
        open_ports(channel, size);
    iox2_sample_t storage;
    iox2_sample_h sample = NULL;
    while (!sample)
        check(iox2_subscriber_receive(&channel->subscriber, &storage, &sample));
    const void *data;
    uint64_t number;
    iox2_sample_payload(&sample, &data, NULL);
    memcpy(&number, data, sizeof number);
    iox2_sample_drop(sample);
    return number;
}
