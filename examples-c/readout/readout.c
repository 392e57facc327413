// Stands in for a readout card: fills the blocks of a region from --input, or with made-up data, and sends them on the
// channel "output". A block is filled again only after its acknowledgement, so the slowest device sets the pace.

#include "block.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK_COUNT = 24, BLOCK_SIZE = 1 << 20, PAYLOAD_SIZE = BLOCK_SIZE - sizeof(struct block_header) };
enum { STOP_CHECK_MS = 100 };

struct readout {
    char *path; // Empty for made-up data.
    int file;
    uint64_t offset, total;
    bool is_midway;

    fmq_channel *output;
    fmq_region *region;
    atomic_bool is_out[BLOCK_COUNT];
    sem_t acknowledged;
};

static int open_input(fmq_device *device, void *user) {
    struct readout *readout = user;
    readout->is_midway = true;
    TRY(fmq_config_get_string(fmq_device_config(device), "input", &readout->path));
    if (!*readout->path) {
        readout->total = number_option(device, "size");
        return FMQ_OK;
    }
    struct stat status;
    if ((readout->file = open(readout->path, O_RDONLY)) < 0 || fstat(readout->file, &status) != 0)
        return fail_on_file("open", readout->path);
    readout->total = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return FMQ_OK;
}

// Runs on a thread of the library, once the last holder of each block has let go.
static void on_acknowledged(const fmq_block *blocks, size_t count, void *user) {
    struct readout *readout = user;
    for (size_t i = 0; i < count; i++)
        atomic_store((atomic_bool *)blocks[i].hint, false);
    sem_post(&readout->acknowledged);
}

static int create_region(fmq_device *device, void *user) {
    struct readout *readout = user;
    TRY(fmq_device_channel(device, "output", 0, &readout->output));
    fmq_transport *transport = fmq_channel_transport(readout->output);
    return fmq_region_new(transport, BLOCK_COUNT * BLOCK_SIZE, NULL, on_acknowledged, readout, &readout->region);
}

static int await_return(const fmq_device *device, struct readout *readout, size_t slot) {
    while (readout->is_out[slot] && !fmq_device_should_stop(device)) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        long nanoseconds = limit.tv_nsec + STOP_CHECK_MS * 1000000L;
        limit = (struct timespec){limit.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        sem_timedwait(&readout->acknowledged, &limit);
    }
    return fmq_device_should_stop(device) ? FMQ_INTERRUPTED : FMQ_OK;
}

static size_t make_up_payload(const struct readout *readout, uint64_t *words) {
    uint64_t left = readout->total - readout->offset, word = readout->offset;
    for (size_t i = 0; i < PAYLOAD_SIZE / sizeof word; i++)
        words[i] = word += 0x9e3779b97f4a7c15u;
    return left < PAYLOAD_SIZE ? left : PAYLOAD_SIZE;
}

static int read_payload(const fmq_device *device, const struct readout *readout, char *payload, size_t *size) {
    for (ssize_t count = 1; count > 0 && *size < PAYLOAD_SIZE; *size += (size_t)count) {
        // A pipe may stay silent for long.
        while (poll(&(struct pollfd){.fd = readout->file, .events = POLLIN}, 1, STOP_CHECK_MS) <= 0)
            if (fmq_device_should_stop(device))
                return FMQ_INTERRUPTED;
        if ((count = read(readout->file, payload + *size, PAYLOAD_SIZE - *size)) < 0)
            return fail_on_file("read", readout->path);
    }
    return FMQ_OK;
}

// Returns FMQ_DONE after the last block, which is the first one that is not full.
static int send_block(const fmq_device *device, struct readout *readout, size_t slot) {
    struct block_header *header = (void *)((char *)fmq_region_data(readout->region) + slot * BLOCK_SIZE);
    void *payload = header + 1;
    size_t size = 0;
    if (*readout->path)
        TRY(read_payload(device, readout, payload, &size));
    else
        size = make_up_payload(readout, payload);
    bool is_last = size < PAYLOAD_SIZE;
    *header = (struct block_header){readout->offset, readout->total, checksum(payload, size), is_last};
    readout->offset += size;

    fmq_message *block;
    TRY(fmq_message_new_block(readout->region, header, sizeof *header + size, &readout->is_out[slot], &block));
    readout->is_out[slot] = true;
    int result = fmq_channel_send(readout->output, block, FMQ_WAIT_DEFAULT);
    fmq_message_free(block);
    return result == FMQ_OK && is_last ? FMQ_DONE : result;
}

static int run(fmq_device *device, void *user) {
    struct readout *readout = user;
    int result = FMQ_OK;
    for (size_t slot = 0; result == FMQ_OK; slot = (slot + 1) % BLOCK_COUNT) {
        TRY(await_return(device, readout, slot));
        result = send_block(device, readout, slot);
    }
    if (result != FMQ_DONE)
        return result;

    for (size_t slot = 0; slot < BLOCK_COUNT; slot++)
        TRY(await_return(device, readout, slot));
    readout->is_midway = false;
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *readout) {
    TRY(fmq_device_add_option(device, "input", FMQ_OPTION_STRING, "", "The file to send"));
    TRY(fmq_device_add_option(device, "size", FMQ_OPTION_BYTES, "8GB", "How much data to make up, without --input"));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT, open_input, readout));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT_TASK, create_region, readout));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, readout);
}

int main(int argc, char **argv) {
    struct readout readout = {0};
    sem_init(&readout.acknowledged, 0, 0);
    int status = fmq_main(argc, argv, set_up, &readout);
    fmq_region_free(readout.region);
    fmq_string_free(readout.path);
    return exit_status(status, readout.is_midway);
}
