// Prints the texts that come on the channel "data", and ends after --count of them.

#include "example.h"

struct sink {
    uint64_t remaining;
};

static int pre_run(fmq_device *device, void *user) {
    struct sink *sink = user;
    sink->remaining = number_option(device, "count");
    return FMQ_OK;
}

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)device, (void)index;
    struct sink *sink = user;
    say("%.*s", TEXT_OF(message));
    return --sink->remaining == 0 ? FMQ_DONE : FMQ_OK;
}

static int set_up(fmq_device *device, void *sink) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "4", "How many messages to take; 0 for no limit"));
    TRY(fmq_device_on(device, FMQ_STAGE_PRE_RUN, pre_run, sink));
    return fmq_device_on_data(device, "data", on_data, sink);
}

int main(int argc, char **argv) {
    struct sink sink = {0};
    return fmq_main(argc, argv, set_up, &sink);
}
