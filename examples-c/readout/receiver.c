// Checks the order and the checksum of each block on the channel "input", and writes the payloads to --output.

#include "block.h"

#include <time.h>

struct receiver {
    char *path;
    FILE *file; // Null if the data is only checked.
    uint64_t received;
    double start_s, report_s;
    bool is_midway;
};

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int open_output(fmq_device *device, void *user) {
    struct receiver *receiver = user;
    receiver->is_midway = true;
    TRY(fmq_config_get_string(fmq_device_config(device), "output", &receiver->path));
    if (!*receiver->path)
        return FMQ_OK;
    receiver->file = fopen(receiver->path, "wb");
    return receiver->file ? FMQ_OK : fail_on_file("create", receiver->path);
}

static void show_progress(struct receiver *receiver, const struct block_header *header) {
    double now = now_s(), megabytes = (double)receiver->received / 1e6;
    if (header->offset == 0)
        receiver->start_s = receiver->report_s = now;
    else if (header->is_last || now - receiver->report_s >= 0.5) {
        char share[16] = "";
        if (header->total > 0)
            snprintf(share, sizeof share, "%3.0f%%", 100.0 * (double)receiver->received / (double)header->total);
        say("%s %9.0f MB at %5.0f MB/s", share, megabytes, megabytes / (now - receiver->start_s));
        receiver->report_s = now;
    }
}

static int on_block(fmq_device *device, fmq_message *block, size_t index, void *user) {
    (void)device, (void)index;
    struct receiver *receiver = user;
    struct block_header header;
    TRY(read_header(block, &header));
    const char *payload = (const char *)fmq_message_data(block) + sizeof header;
    size_t size = fmq_message_size(block) - sizeof header;

    if (header.offset != receiver->received)
        return fmq_fail("a block is missing or out of order");
    if (header.checksum != checksum(payload, size))
        return fmq_fail("a block is corrupt");
    if (receiver->file && (fwrite(payload, 1, size, receiver->file) != size || fflush(receiver->file) != 0))
        return fail_on_file("write", receiver->path);
    receiver->received += size;
    show_progress(receiver, &header);
    if (!header.is_last)
        return FMQ_OK;

    if (receiver->file && fclose(receiver->file) != 0)
        return fail_on_file("write", receiver->path);
    say("%" PRIu64 " bytes arrived, in order and with the right checksums", receiver->received);
    receiver->is_midway = false;
    return FMQ_DONE;
}

static int set_up(fmq_device *device, void *receiver) {
    TRY(fmq_device_add_option(device, "output", FMQ_OPTION_STRING, "", "The file to write"));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT, open_output, receiver));
    return fmq_device_on_data(device, "input", on_block, receiver);
}

int main(int argc, char **argv) {
    struct receiver receiver = {0};
    int status = fmq_main(argc, argv, set_up, &receiver);
    fmq_string_free(receiver.path);
    return exit_status(status, receiver.is_midway);
}
