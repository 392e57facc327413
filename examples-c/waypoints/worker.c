// Prints each text that comes on the channel "data", with the id by which a repeat can be told from a new one.

#include "example.h"

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)device, (void)index, (void)user;
    uint64_t stream, epoch, number;
    TRY(fmq_message_position(message, &stream, &epoch, &number));
    say("%.*s has the id %016" PRIx64 ":%" PRIu64 ":%" PRIu64, TEXT_OF(message), stream, epoch, number);
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_data(device, "data", on_data, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
