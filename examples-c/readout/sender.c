// Passes frames from the channel "input" to "output", which leads to another host. zeromq sends straight from the
// readout's region, and the readout gets each acknowledgement when the block has left.

#include "block.h"

struct sender {
    fmq_channel *output;
    bool is_midway;
};

static int pre_run(fmq_device *device, void *user) {
    struct sender *sender = user;
    sender->is_midway = true;
    TRY(fmq_device_channel(device, "output", 0, &sender->output));
    return await_peer(device, sender->output);
}

static int on_frame(fmq_device *device, fmq_message *const *blocks, size_t count, size_t index, void *user) {
    (void)device, (void)index;
    struct sender *sender = user;
    struct block_header header;
    TRY(read_header(blocks[count - 1], &header));
    TRY(fmq_channel_send_parts(sender->output, blocks, count, FMQ_WAIT_DEFAULT));
    sender->is_midway = !header.is_last;
    return header.is_last ? FMQ_DONE : FMQ_OK;
}

static int set_up(fmq_device *device, void *sender) {
    TRY(fmq_device_on(device, FMQ_STAGE_PRE_RUN, pre_run, sender));
    return fmq_device_on_parts(device, "input", on_frame, sender);
}

int main(int argc, char **argv) {
    struct sender sender = {0};
    int status = fmq_main(argc, argv, set_up, &sender);
    return exit_status(status, sender.is_midway);
}
