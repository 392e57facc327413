// Sends --count texts on the channel "data", at --rate.

#include "example.h"

struct sampler {
    fmq_channel *data;
    uint64_t count, sent;
};

static int init_task(fmq_device *device, void *user) {
    struct sampler *sampler = user;
    *sampler = (struct sampler){.count = number_option(device, "count")};
    return fmq_device_channel(device, "data", 0, &sampler->data);
}

static int send_next(fmq_device *device, void *user) {
    (void)device;
    struct sampler *sampler = user;
    if (sampler->sent == sampler->count)
        return FMQ_DONE;
    TRY(send_numbered_text(sampler->data, "Hello", sampler->sent + 1));
    sampler->sent++;
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *sampler) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "4", "How many messages to send"));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT_TASK, init_task, sampler));
    return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, send_next, sampler);
}

int main(int argc, char **argv) {
    struct sampler sampler = {0};
    return fmq_main(argc, argv, set_up, &sampler);
}
