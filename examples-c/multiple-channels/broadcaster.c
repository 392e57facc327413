// Publishes "Go" on the channel "broadcast", at --rate. It repeats, since a subscriber misses what came before it.

#include "example.h"

static int publish(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *broadcast;
    TRY(fmq_device_channel(device, "broadcast", 0, &broadcast));
    return send_copy(broadcast, "Go", strlen("Go"));
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, publish, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
