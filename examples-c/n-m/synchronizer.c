// Publishes the id of the next timeframe on the channel "sync", at --rate.

#include "example.h"

static int announce(fmq_device *device, void *user) {
    uint64_t *timeframe = user;
    fmq_channel *sync;
    TRY(fmq_device_channel(device, "sync", 0, &sync));
    ++*timeframe;
    return send_copy(sync, timeframe, sizeof *timeframe);
}

static int set_up(fmq_device *device, void *timeframe) {
    return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, announce, timeframe);
}

int main(int argc, char **argv) {
    uint64_t timeframe = 0;
    return fmq_main(argc, argv, set_up, &timeframe);
}
