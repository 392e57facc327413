// What serves where a library leaves a function of library.h out.

#include "library.h"

#define STAND_IN __attribute__((weak))

STAND_IN void send_batch(struct channel *channel, size_t size, uint64_t first_number) {
    for (size_t i = 0; i < BATCH_SIZE; i++)
        send_one(channel, size, first_number + i);
}

STAND_IN size_t receive_batch(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]) {
    numbers[0] = receive_one(channel, size);
    return 1;
}

STAND_IN void send_copies(struct channel *channel, size_t size, uint64_t first_number) {
    send_batch(channel, size, first_number);
}

STAND_IN size_t receive_copies(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]) {
    return receive_batch(channel, size, numbers);
}

STAND_IN void send_copy(struct channel *channel, size_t size, uint64_t number) {
    send_one(channel, size, number);
}

STAND_IN uint64_t receive_copy(struct channel *channel, size_t size) {
    return receive_one(channel, size);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define LACKING(declaration)                                                                                           \
    STAND_IN declaration {                                                                                             \
        fail("this library cannot run that workload");                                                                 \
    }

LACKING(void *library_region(size_t size, void (*acknowledged)(size_t)))
LACKING(void send_parts(struct channel *channel, size_t size, uint64_t number))
LACKING(void send_block(struct channel *channel, void *block, size_t size))
LACKING(void send_to_each(struct channel *channels[FAN], size_t size, uint64_t number))
LACKING(void send_filled(struct channel *channel, size_t size, uint64_t number))
LACKING(uint64_t receive_parts(struct channel *channel, size_t size))
LACKING(uint64_t receive_filled(struct channel *channel, size_t size))
LACKING(uint64_t forward_one(struct channel *input, struct channel *output))
