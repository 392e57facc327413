// library.h on libfmq's C ABI, with default settings.

#include "library.h"

#include <fmq.h>
#include <stdlib.h>
#include <string.h>

struct channel {
    fmq_channel *handle;
};

static fmq_transport *transport;
static struct channel channels[FAN];
static size_t channel_count;
static fmq_region *region;
static void (*on_acknowledged)(size_t);
static fmq_parts *received_parts;
static fmq_message *batch[BATCH_SIZE];

static void check(fmq_result result) {
    if (result != FMQ_OK)
        fail(fmq_last_error());
}

void library_open(const char *kind, const char *session) {
    fmq_config *config;
    check(fmq_config_new(&config));
    check(fmq_config_set_string(config, "session", session));
    check(fmq_transport_new(kind, config, &transport));
    fmq_config_free(config);
    check(fmq_parts_new(&received_parts));
    for (size_t i = 0; i < BATCH_SIZE; i++)
        check(fmq_message_new_empty(&batch[i]));
}

struct channel *library_channel(const char *socket_type, bool bind, const char *address) {
    struct channel *channel = &channels[channel_count++];
    check(fmq_channel_new(transport, socket_type, socket_type, &channel->handle));
    check(bind ? fmq_channel_bind(channel->handle, address) : fmq_channel_connect(channel->handle, address));
    return channel;
}

static void acknowledge(const fmq_block *blocks, size_t count, void *user) {
    (void)blocks, (void)user;
    on_acknowledged(count);
}

void *library_region(size_t size, void (*acknowledged)(size_t)) {
    on_acknowledged = acknowledged;
    check(fmq_region_new(transport, size, NULL, acknowledge, NULL, &region));
    return fmq_region_data(region);
}

void library_close(void) {
    for (size_t i = 0; i < BATCH_SIZE; i++)
        fmq_message_free(batch[i]);
    fmq_parts_free(received_parts);
    fmq_region_free(region);
    for (size_t i = 0; i < channel_count; i++)
        fmq_channel_free(channels[i].handle);
    fmq_transport_free(transport);
}

static fmq_message *numbered(size_t size, uint64_t number) {
    fmq_message *message;
    check(fmq_message_new(transport, size, &message));
    memcpy(fmq_message_data(message), &number, sizeof number);
    return message;
}

static uint64_t number_of(const fmq_message *message, size_t size) {
    size_t actual;
    const void *data = fmq_message_view(message, &actual);
    if (actual != size)
        fail("a message has the wrong size");
    uint64_t number;
    memcpy(&number, data, sizeof number);
    return number;
}

static void send_and_free(struct channel *channel, fmq_message *message) {
    check(fmq_channel_send(channel->handle, message, FMQ_WAIT_DEFAULT));
    fmq_message_free(message);
}

static fmq_message *receive_new(struct channel *channel) {
    fmq_message *message;
    check(fmq_message_new_empty(&message));
    check(fmq_channel_receive(channel->handle, message, FMQ_WAIT_DEFAULT));
    return message;
}

void send_one(struct channel *channel, size_t size, uint64_t number) {
    send_and_free(channel, numbered(size, number));
}

void send_parts(struct channel *channel, size_t size, uint64_t number) {
    fmq_message *parts[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = numbered(size, number);
    check(fmq_channel_send_parts(channel->handle, parts, PART_COUNT, FMQ_WAIT_DEFAULT));
    for (size_t i = 0; i < PART_COUNT; i++)
        fmq_message_free(parts[i]);
}

void send_batch(struct channel *channel, size_t size, uint64_t number) {
    for (size_t i = 0; i < BATCH_SIZE; i++, number++) {
        check(fmq_message_allocate(batch[i], transport, size, 0, FMQ_WAIT_FOREVER));
        memcpy(fmq_message_data(batch[i]), &number, sizeof number);
    }
    for (size_t done = 0, sent; done < BATCH_SIZE; done += sent)
        check(fmq_channel_send_many(channel->handle, batch + done, BATCH_SIZE - done, FMQ_WAIT_DEFAULT, &sent));
}

static char *array_of(size_t size) {
    static char *array;
    return array ? array : (array = calloc(BATCH_SIZE, size));
}

void send_copy(struct channel *channel, size_t size, uint64_t number) {
    char *array = memcpy(array_of(size), &number, sizeof number);
    size_t sent;
    check(fmq_channel_send_copies(channel->handle, array, size, 1, FMQ_WAIT_DEFAULT, &sent));
}

void send_copies(struct channel *channel, size_t size, uint64_t number) {
    char *array = array_of(size);
    for (size_t i = 0; i < BATCH_SIZE; i++, number++)
        memcpy(array + i * size, &number, sizeof number);
    for (size_t done = 0, sent; done < BATCH_SIZE; done += sent)
        check(fmq_channel_send_copies(channel->handle, array + done * size, size, BATCH_SIZE - done, FMQ_WAIT_DEFAULT,
                                      &sent));
}

void send_to_each(struct channel *outputs[FAN], size_t size, uint64_t number) {
    fmq_message *message = numbered(size, number);
    for (size_t i = 1; i < FAN; i++) {
        check(fmq_message_share(batch[0], message));
        check(fmq_channel_send(outputs[i]->handle, batch[0], FMQ_WAIT_DEFAULT));
    }
    send_and_free(outputs[0], message);
}

void send_filled(struct channel *channel, size_t size, uint64_t number) {
    fmq_message *message = numbered(size, number);
    fill(fmq_message_data(message), size, number);
    send_and_free(channel, message);
}

void send_block(struct channel *channel, void *block, size_t size) {
    fmq_message *message;
    check(fmq_message_new_block(region, block, size, NULL, &message));
    send_and_free(channel, message);
}

uint64_t receive_one(struct channel *channel, size_t size) {
    fmq_message *message = receive_new(channel);
    uint64_t number = number_of(message, size);
    fmq_message_free(message);
    return number;
}

uint64_t receive_filled(struct channel *channel, size_t size) {
    fmq_message *message = receive_new(channel);
    number_of(message, size);
    uint64_t number = number_in_each_word(fmq_message_data(message), size);
    fmq_message_free(message);
    return number;
}

uint64_t receive_parts(struct channel *channel, size_t size) {
    check(fmq_channel_receive_parts(channel->handle, received_parts, FMQ_WAIT_DEFAULT));
    if (fmq_parts_count(received_parts) != PART_COUNT)
        fail("a message has the wrong number of parts");
    fmq_message *const *parts = fmq_parts_messages(received_parts);
    uint64_t number = number_of(parts[0], size);
    for (size_t i = 1; i < PART_COUNT; i++)
        if (number_of(parts[i], size) != number)
            fail("the parts of two messages are mixed");
    check(fmq_parts_clear(received_parts));
    return number;
}

// The next receive releases these messages.
size_t receive_batch(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]) {
    size_t count;
    check(fmq_channel_receive_many(channel->handle, batch, BATCH_SIZE, FMQ_WAIT_DEFAULT, &count));
    for (size_t i = 0; i < count; i++)
        numbers[i] = number_of(batch[i], size);
    return count;
}

uint64_t receive_copy(struct channel *channel, size_t size) {
    size_t count;
    check(fmq_channel_receive_copies(channel->handle, array_of(size), size, 1, FMQ_WAIT_DEFAULT, &count));
    uint64_t number;
    memcpy(&number, array_of(size), sizeof number);
    return number;
}

size_t receive_copies(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]) {
    char *array = array_of(size);
    size_t count;
    check(fmq_channel_receive_copies(channel->handle, array, size, BATCH_SIZE, FMQ_WAIT_DEFAULT, &count));
    for (size_t i = 0; i < count; i++)
        memcpy(&numbers[i], array + i * size, sizeof *numbers);
    return count;
}

uint64_t forward_one(struct channel *input, struct channel *output) {
    fmq_message *message = receive_new(input);
    uint64_t number = number_of(message, fmq_message_size(message));
    send_and_free(output, message);
    return number;
}
