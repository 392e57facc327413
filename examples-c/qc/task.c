// A quality check: counts the messages on the channel "qc", and those that are empty.

#include "example.h"

struct tally {
    uint64_t all, empty;
};

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)device, (void)index;
    struct tally *tally = user;
    tally->all++;
    tally->empty += fmq_message_size(message) == 0;
    return FMQ_OK;
}

static int post_run(fmq_device *device, void *user) {
    (void)device;
    const struct tally *tally = user;
    say("%" PRIu64 " of %" PRIu64 " messages were empty", tally->empty, tally->all);
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *tally) {
    TRY(fmq_device_on(device, FMQ_STAGE_POST_RUN, post_run, tally));
    return fmq_device_on_data(device, "qc", on_data, tally);
}

int main(int argc, char **argv) {
    struct tally tally = {0};
    return fmq_main(argc, argv, set_up, &tally);
}
