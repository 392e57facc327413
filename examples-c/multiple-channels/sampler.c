// Polls two channels: each message on "broadcast" earns one on "data", which goes out once that channel has room.

#include "example.h"

enum { BROADCAST, DATA }; // A poller numbers its channels in the order in which they are added.

static int serve(fmq_device *device, fmq_poller *poller, fmq_message *message) {
    fmq_channel *broadcast, *data;
    TRY(fmq_device_channel(device, "broadcast", 0, &broadcast));
    TRY(fmq_device_channel(device, "data", 0, &data));
    TRY(fmq_poller_add(poller, broadcast, FMQ_EVENT_INPUT));
    TRY(fmq_poller_add(poller, data, FMQ_EVENT_OUTPUT));

    uint64_t count = number_option(device, "count"), earned = 0, sent = 0;
    while (sent < count && !fmq_device_should_stop(device)) {
        uint32_t events[2];
        TRY(fmq_poller_wait(poller, FMQ_WAIT_FOREVER));
        TRY(fmq_poller_events(poller, BROADCAST, &events[BROADCAST]));
        TRY(fmq_poller_events(poller, DATA, &events[DATA]));

        // With nothing to send, room on "data" is no news: wait for the broadcast, and do not spin.
        if (events[BROADCAST] || sent == earned) {
            TRY(fmq_channel_receive(broadcast, message, FMQ_WAIT_DEFAULT));
            earned++;
        }
        if (events[DATA])
            TRY(send_numbered_text(data, "Sample", ++sent));
    }
    return FMQ_OK;
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_poller *poller = NULL;
    fmq_message *message = NULL;
    int result = fmq_poller_new(&poller);
    if (result == FMQ_OK)
        result = fmq_message_new_empty(&message);
    if (result == FMQ_OK)
        result = serve(device, poller, message);
    fmq_message_free(message);
    fmq_poller_free(poller);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many samples to send"));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
