// Fixtures for the cases on messages, channels and regions. Transfers wait for up to PATIENCE_MS.

#ifndef CHANNELS_H
#define CHANNELS_H

#include "harness.h"

enum { KIB = 1 << 10, MIB = 1 << 20, PATIENCE_MS = 10000 };

#define COUNT(array) (sizeof(array) / sizeof *(array))

// Two channels of one transport, each of which has the other as its peer.
struct link {
    fmq_transport *transport;
    fmq_channel *bound, *connected;
};

struct link link_open(const char *bound_type, const char *connected_type); // At test_address("link").
void link_close(struct link link);

// A channel that is neither bound nor connected, with both queue sizes set and small kernel buffers.
fmq_channel *channel_with_queues(const fmq_transport *transport, const char *socket_type, unsigned size);
const char *channel_property(const fmq_channel *channel, const char *key);
// Sends patterns with the seeds 0, 1, 2 and so on until a send times out, and returns how many went.
size_t channel_fill(fmq_channel *channel, size_t message_size);
void expect_silence(fmq_channel *channel);

fmq_message *empty_message(void);
fmq_message *receive_message(fmq_channel *channel);
void send_and_free(fmq_channel *channel, fmq_message *message);

// One message, with a part for each text: SEND_TEXTS(channel, "header", "", "body").
#define SEND_TEXTS(channel, ...) send_texts(channel, (const char *[]){__VA_ARGS__, NULL})
#define EXPECT_TEXTS(channel, ...) expect_texts(channel, (const char *[]){__VA_ARGS__, NULL})
void send_texts(fmq_channel *channel, const char *const *texts);
void expect_texts(fmq_channel *channel, const char *const *texts);

// From now on, the log of this process and its children goes to a file.
void log_capture(void);
size_t log_count(const char *part); // How many of its lines hold `part`.

#endif
