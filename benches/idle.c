// A device that waits for data on the channel "data", and discards it.

#include <fmq.h>

static int discard(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)device, (void)message, (void)index, (void)user;
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_data(device, "data", discard, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
