// What travels down the chain. Each block starts with a header, as a readout card would write it.

#ifndef BLOCK_H
#define BLOCK_H

#include "example.h"

#include <errno.h>

struct block_header {
    uint64_t offset; // Where the payload belongs in the stream.
    uint64_t total;  // The length of the stream, or 0 if that is not known.
    uint64_t checksum;
    uint64_t is_last;
};

// A Fletcher sum over 64-bit words, so that it depends on their order too.
static inline uint64_t checksum(const char *data, size_t size) {
    uint64_t sum = size, sum_of_sums = 0, word;
    size_t done = 0;
    for (; size - done >= sizeof word; done += sizeof word) {
        memcpy(&word, data + done, sizeof word);
        sum_of_sums += sum += word;
    }
    for (; done < size; done++)
        sum_of_sums += sum += (unsigned char)data[done];
    return sum * 0x9e3779b97f4a7c15u ^ sum_of_sums;
}

static inline int read_header(const fmq_message *block, struct block_header *header) {
    if (fmq_message_size(block) < sizeof *header)
        return fmq_fail("a block has no header");
    memcpy(header, fmq_message_data(block), sizeof *header);
    return FMQ_OK;
}

// Fails with the cause that errno gives.
static inline int fail_on_file(const char *action, const char *path) {
    char cause[1024];
    snprintf(cause, sizeof cause, "cannot %s \"%s\": %s", action, path, strerror(errno));
    return fmq_fail(cause);
}

// A signal ends a device in good order, but a device of this chain has failed unless it saw the last block.
static inline int exit_status(int device_status, bool is_midway) {
    return device_status != 0 ? device_status : is_midway;
}

#endif
