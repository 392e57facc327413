// Has one callback for each of its channels. It ends once it has heard the broadcast, and has --count samples.

#include "example.h"

struct sink {
    uint64_t samples;
    bool has_heard;
};

static int go_on_or_end(const fmq_device *device, const struct sink *sink) {
    return sink->has_heard && sink->samples >= number_option(device, "count") ? FMQ_DONE : FMQ_OK;
}

static int on_broadcast(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index;
    struct sink *sink = user;
    if (!sink->has_heard)
        say("heard \"%.*s\"", TEXT_OF(message));
    sink->has_heard = true;
    return go_on_or_end(device, sink);
}

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index;
    struct sink *sink = user;
    say("%.*s", TEXT_OF(message));
    sink->samples++;
    return go_on_or_end(device, sink);
}

static int set_up(fmq_device *device, void *sink) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many samples to take"));
    TRY(fmq_device_on_data(device, "broadcast", on_broadcast, sink));
    return fmq_device_on_data(device, "data", on_data, sink);
}

int main(int argc, char **argv) {
    struct sink sink = {0};
    return fmq_main(argc, argv, set_up, &sink);
}
