// Sends --count requests on the channel "data", and waits for the reply to each.

#include "example.h"

static int ask(fmq_device *device, fmq_channel *server, fmq_message *reply) {
    for (uint64_t number = 1, count = number_option(device, "count"); number <= count; number++) {
        TRY(send_numbered_text(server, "Request", number));
        TRY(fmq_channel_receive(server, reply, FMQ_WAIT_DEFAULT));
        say("%.*s", TEXT_OF(reply));
        if (fmq_device_should_stop(device))
            break;
    }
    return FMQ_OK;
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *server;
    fmq_message *reply;
    TRY(fmq_device_channel(device, "data", 0, &server));
    TRY(fmq_message_new_empty(&reply));
    int result = ask(device, server, reply);
    fmq_message_free(reply);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many requests to send"));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
