// What the workloads ask of a messaging library. Each with_* file provides it, or a part of it.
//
// Each message starts with its sequence number. Any failure ends the process.

#ifndef LIBRARY_H
#define LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PART_COUNT = 8, BATCH_SIZE = 64, FAN = 4 };

struct channel;

__attribute__((noreturn)) void fail(const char *cause);

// Writes the number into each 8 bytes, and reads it back from all of them.
void fill(void *data, size_t size, uint64_t number);
uint64_t number_in_each_word(const void *data, size_t size);

void library_open(const char *transport, const char *session);
struct channel *library_channel(const char *socket_type, bool bind, const char *address);
void *library_region(size_t size, void (*acknowledged)(size_t blocks));
void library_close(void);

// These make new messages.
void send_one(struct channel *channel, size_t size, uint64_t number);
void send_parts(struct channel *channel, size_t size, uint64_t number);
void send_batch(struct channel *channel, size_t size, uint64_t first_number);
void send_copy(struct channel *channel, size_t size, uint64_t number);
void send_copies(struct channel *channel, size_t size, uint64_t first_number);
void send_block(struct channel *channel, void *block, size_t size);
void send_to_each(struct channel *channels[FAN], size_t size, uint64_t number); // One message, shared.
void send_filled(struct channel *channel, size_t size, uint64_t number);

// These check the size, release what they received, and give its numbers.
uint64_t receive_one(struct channel *channel, size_t size);
uint64_t receive_filled(struct channel *channel, size_t size);
uint64_t receive_parts(struct channel *channel, size_t size);
size_t receive_batch(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]);
uint64_t receive_copy(struct channel *channel, size_t size);
size_t receive_copies(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]);

uint64_t forward_one(struct channel *input, struct channel *output);

#ifdef __cplusplus
}
#endif

#endif
