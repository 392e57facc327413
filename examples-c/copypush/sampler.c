// Sends each message to every sub-channel of "data". The receivers share its bytes, and unlike pub, none misses any.

#include "example.h"

static int send_to_all(fmq_device *device, const fmq_message *original) {
    fmq_message *copy;
    TRY(fmq_message_new_empty(&copy));

    fmq_result result = FMQ_OK;
    for (size_t i = 0; result == FMQ_OK && i < fmq_device_channel_count(device, "data"); i++) {
        fmq_channel *channel;
        result = fmq_device_channel(device, "data", i, &channel);
        if (result == FMQ_OK)
            result = fmq_message_share(copy, original);
        if (result == FMQ_OK)
            result = fmq_channel_send(channel, copy, FMQ_WAIT_DEFAULT);
    }
    fmq_message_free(copy);
    return result;
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_transport *transport;
    TRY(fmq_device_transport(device, NULL, &transport));

    for (int number = 1; number <= 4; number++) {
        char text[32];
        snprintf(text, sizeof text, "Calibration %d", number);
        fmq_message *original;
        TRY(fmq_message_new_from(transport, text, strlen(text), &original));
        int result = send_to_all(device, original);
        fmq_message_free(original);
        TRY(result);
    }
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_expect_channel(device, "data", 1, SIZE_MAX, true));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
