// Fixtures for the cases on destinations, sequenced channels and replay merge.

#ifndef NUMBERED_H
#define NUMBERED_H

#include "channels.h"

enum { EPOCH = 7 };

struct notice {
    uint32_t kind, peer;
    uint64_t stream, epoch, number, count;
};

// `properties` is a list such as "sequence=on sndBufSize=8". `endpoint` is "@name" to bind at test_address(name),
// "+name" to connect there, or NULL.
fmq_channel *channel_with(const fmq_transport *transport, const char *type, const char *properties,
                          const char *endpoint);
void await_peers(const fmq_channel *channel, size_t count);
uint64_t figure(const fmq_channel *channel, const char *name);
// Skips those of other kinds.
struct notice await_notice(fmq_channel *channel, uint32_t kind);

// The size and the bytes of a numbered message follow from its number, and every seventh has a second part.
void send_numbered(fmq_channel *channel, uint64_t number);
// With that position in the stream "adc", for a channel with sequence=keep.
void send_kept(fmq_channel *channel, uint64_t epoch, uint64_t number);
// Checks all its parts. Returns false on a timeout.
bool receive_numbered(fmq_channel *channel, int timeout_ms, uint64_t *number);
// Those from `first` up to, but not including, `end`.
void expect_numbers(fmq_channel *channel, uint64_t first, uint64_t end);

// `fmq record` into the folder "recording", from a sequenced pull that connects to test_address("tape"). It serves
// the recording at test_address("served"), and returns once it does.
pid_t start_recorder(const char *max_size);
void stop_recorder(pid_t recorder);

#endif
