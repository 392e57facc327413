// Takes --count numbers from the channel "numbers" and as many texts from "texts", whatever their transports.
// It acknowledges each number by sending that very message on "ack": shmem goes out on zeromq without a copy.

#include "example.h"

struct sink {
    uint64_t last_number, texts;
};

static int go_on_or_end(const fmq_device *device, const struct sink *sink) {
    uint64_t count = number_option(device, "count");
    return sink->last_number >= count && sink->texts >= count ? FMQ_DONE : FMQ_OK;
}

static int on_number(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index;
    struct sink *sink = user;
    if (fmq_message_size(message) != sizeof sink->last_number)
        return fmq_fail("expected a number");
    memcpy(&sink->last_number, fmq_message_data(message), sizeof sink->last_number);

    fmq_channel *ack;
    TRY(fmq_device_channel(device, "ack", 0, &ack));
    TRY(fmq_channel_send(ack, message, FMQ_WAIT_DEFAULT));
    return go_on_or_end(device, sink);
}

static int on_text(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index;
    struct sink *sink = user;
    say("%.*s", TEXT_OF(message));
    sink->texts++;
    return go_on_or_end(device, sink);
}

static int set_up(fmq_device *device, void *sink) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many messages to take from each input"));
    TRY(fmq_device_on_data(device, "numbers", on_number, sink));
    return fmq_device_on_data(device, "texts", on_text, sink);
}

int main(int argc, char **argv) {
    struct sink sink = {0};
    return fmq_main(argc, argv, set_up, &sink);
}
