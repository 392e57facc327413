// Gathers blocks from the channel "input" into frames, and sends each as one multipart message on "output".
// It reads only their headers. The blocks stay where the readout wrote them.

#include "block.h"

enum { FRAME_BLOCKS = 4 };

struct builder {
    fmq_channel *output;
    fmq_message *frame[FRAME_BLOCKS];
    size_t count;
    bool is_midway;
};

static int pre_run(fmq_device *device, void *user) {
    struct builder *builder = user;
    builder->is_midway = true;
    TRY(fmq_device_channel(device, "output", 0, &builder->output));
    return await_peer(device, builder->output);
}

static int on_block(fmq_device *device, fmq_message *block, size_t index, void *user) {
    (void)device, (void)index;
    struct builder *builder = user;
    struct block_header header;
    TRY(read_header(block, &header));

    // The block is only lent, so its contents move into a message of the builder's own.
    TRY(fmq_message_move(builder->frame[builder->count++], block));
    if (builder->count < FRAME_BLOCKS && !header.is_last)
        return FMQ_OK;

    size_t count = builder->count;
    builder->count = 0;
    TRY(fmq_channel_send_parts(builder->output, builder->frame, count, FMQ_WAIT_DEFAULT));
    builder->is_midway = !header.is_last;
    return header.is_last ? FMQ_DONE : FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    struct builder *builder = user;
    for (size_t i = 0; i < FRAME_BLOCKS; i++)
        TRY(fmq_message_new_empty(&builder->frame[i]));
    TRY(fmq_device_on(device, FMQ_STAGE_PRE_RUN, pre_run, builder));
    return fmq_device_on_data(device, "input", on_block, builder);
}

int main(int argc, char **argv) {
    struct builder builder = {0};
    int status = fmq_main(argc, argv, set_up, &builder);
    for (size_t i = 0; i < FRAME_BLOCKS; i++)
        fmq_message_free(builder.frame[i]);
    return exit_status(status, builder.is_midway);
}
