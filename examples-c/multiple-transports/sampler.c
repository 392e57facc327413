// Sends numbers on the channel "data", and repeats each until it comes back on the channel "ack".

#include "example.h"

enum { PATIENCE_MS = 200 };

// An acknowledgement can go missing, since pub drops what it sends before the subscriber has joined.
static int deliver(fmq_channel *data, fmq_channel *ack, fmq_message *reply, uint64_t number) {
    TRY(send_copy(data, &number, sizeof number));
    for (;;) {
        fmq_result result = fmq_channel_receive(ack, reply, PATIENCE_MS);
        if (result == FMQ_TIMEOUT)
            TRY(send_copy(data, &number, sizeof number));
        else if (result != FMQ_OK)
            return result;
        else if (fmq_message_size(reply) == sizeof number && !memcmp(fmq_message_data(reply), &number, sizeof number))
            return FMQ_OK;
    }
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *data, *ack;
    fmq_message *reply;
    TRY(fmq_device_channel(device, "data", 0, &data));
    TRY(fmq_device_channel(device, "ack", 0, &ack));
    TRY(fmq_message_new_empty(&reply));

    int result = FMQ_OK;
    for (uint64_t number = 1, count = number_option(device, "count"); result == FMQ_OK && number <= count; number++)
        if ((result = deliver(data, ack, reply, number)) == FMQ_OK)
            say("%" PRIu64 " is acknowledged", number);
    fmq_message_free(reply);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many numbers to send"));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
