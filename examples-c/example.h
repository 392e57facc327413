// The few conveniences that the examples share.

#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <fmq.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Returns a failure to the caller. When a callback returns one, the device logs its cause and exits with 1.
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        int result_ = (call);                                                                                          \
        if (result_ != FMQ_OK)                                                                                         \
            return result_;                                                                                            \
    } while (0)

// The arguments that print a message with "%.*s".
#define TEXT_OF(message) (int)fmq_message_size(message), (const char *)fmq_message_data(message)

// An option that was added with a default, and that the command line parser has already checked.
static inline uint64_t number_option(const fmq_device *device, const char *name) {
    uint64_t number = 0;
    fmq_config_get_uint(fmq_device_config(device), name, &number);
    return number;
}

// Prints a line at once, also into a pipe.
__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

static inline int send_copy(fmq_channel *channel, const void *data, size_t size) {
    fmq_message *message;
    TRY(fmq_message_new_from(fmq_channel_transport(channel), data, size, &message));
    fmq_result result = fmq_channel_send(channel, message, FMQ_WAIT_DEFAULT);
    fmq_message_free(message);
    return result;
}

static inline int send_numbered_text(fmq_channel *channel, const char *text, uint64_t number) {
    char line[128];
    snprintf(line, sizeof line, "%s %" PRIu64, text, number);
    return send_copy(channel, line, strlen(line));
}

// A connecting channel queues messages at once, but a device that ends before its peer has come would drop them.
static inline int await_peer(const fmq_device *device, const fmq_channel *channel) {
    while (fmq_channel_peer_count(channel) == 0)
        TRY(fmq_device_wait_for(device, 10));
    return FMQ_OK;
}

#endif
