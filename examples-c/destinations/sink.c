// Prints two texts from the channel "data", and logs who has sent each.

#include "example.h"

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    int *remaining = user;
    fmq_channel *data;
    char *source;
    TRY(fmq_device_channel(device, "data", index, &data));
    TRY(fmq_channel_peer_name(data, fmq_message_source(message), &source));
    fmq_log(FMQ_SEVERITY_INFO, source);
    fmq_string_free(source);
    say("%.*s", TEXT_OF(message));
    return --*remaining == 0 ? FMQ_DONE : FMQ_OK;
}

static int set_up(fmq_device *device, void *remaining) {
    return fmq_device_on_data(device, "data", on_data, remaining);
}

int main(int argc, char **argv) {
    int remaining = 2;
    return fmq_main(argc, argv, set_up, &remaining);
}
