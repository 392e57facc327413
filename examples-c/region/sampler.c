// Sends blocks of its own region on the channel "data", without a copy, and refills each once it is acknowledged.

#include "example.h"

#include <stdatomic.h>

enum { BLOCK_COUNT = 2, BLOCK_SIZE = 4096 };

struct sampler {
    fmq_channel *data;
    fmq_region *region;
    atomic_bool is_out[BLOCK_COUNT];
};

// Runs on a thread of the library. The hint is whatever the block was sent with.
static void on_acknowledged(const fmq_block *blocks, size_t count, void *user) {
    (void)user;
    for (size_t i = 0; i < count; i++)
        atomic_store((atomic_bool *)blocks[i].hint, false);
}

static int init_task(fmq_device *device, void *user) {
    struct sampler *sampler = user;
    *sampler = (struct sampler){0};
    TRY(fmq_device_channel(device, "data", 0, &sampler->data));
    fmq_transport *transport = fmq_channel_transport(sampler->data);
    return fmq_region_new(transport, BLOCK_COUNT * BLOCK_SIZE, NULL, on_acknowledged, NULL, &sampler->region);
}

static int await_return(const fmq_device *device, const atomic_bool *is_out) {
    while (*is_out)
        TRY(fmq_device_wait_for(device, 1));
    return FMQ_OK;
}

static int send_block(const fmq_device *device, struct sampler *sampler, int number) {
    atomic_bool *is_out = &sampler->is_out[number % BLOCK_COUNT];
    TRY(await_return(device, is_out));
    char *block = (char *)fmq_region_data(sampler->region) + number % BLOCK_COUNT * BLOCK_SIZE;
    int size = snprintf(block, BLOCK_SIZE, "Event %d, in block %d", number, number % BLOCK_COUNT);

    fmq_message *message;
    TRY(fmq_message_new_block(sampler->region, block, (size_t)size, is_out, &message));
    *is_out = true;
    fmq_result result = fmq_channel_send(sampler->data, message, FMQ_WAIT_DEFAULT);
    fmq_message_free(message); // If the send failed, this acknowledges the block.
    return result;
}

static int run(fmq_device *device, void *user) {
    struct sampler *sampler = user;
    for (int number = 0; number < 6; number++)
        TRY(send_block(device, sampler, number));
    for (int i = 0; i < BLOCK_COUNT; i++)
        TRY(await_return(device, &sampler->is_out[i]));
    say("every block is back");
    return FMQ_OK;
}

static int reset_task(fmq_device *device, void *user) {
    (void)device;
    struct sampler *sampler = user;
    fmq_region_free(sampler->region);
    sampler->region = NULL;
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *sampler) {
    TRY(fmq_device_on(device, FMQ_STAGE_INIT_TASK, init_task, sampler));
    TRY(fmq_device_on(device, FMQ_STAGE_RUN, run, sampler));
    return fmq_device_on(device, FMQ_STAGE_RESET_TASK, reset_task, sampler);
}

int main(int argc, char **argv) {
    struct sampler sampler = {0};
    int status = fmq_main(argc, argv, set_up, &sampler);
    fmq_region_free(sampler.region); // A device that fails does not reset its task.
    return status;
}
