// Sends messages of two parts, a header and a body, on the channel "data". They arrive together or not at all.

#include "example.h"
#include "header.h"

static const char *const BODIES[] = {"first body", "", "last body"};
enum { BODY_COUNT = sizeof BODIES / sizeof *BODIES };

static int send_body(fmq_channel *data, uint32_t number) {
    struct header header = {.number = number, .is_last = number == BODY_COUNT - 1};
    fmq_transport *transport = fmq_channel_transport(data);
    fmq_message *parts[2] = {NULL, NULL};

    fmq_result result = fmq_message_new_from(transport, &header, sizeof header, &parts[0]);
    if (result == FMQ_OK)
        result = fmq_message_new_from(transport, BODIES[number], strlen(BODIES[number]), &parts[1]);
    if (result == FMQ_OK)
        result = fmq_channel_send_parts(data, parts, 2, FMQ_WAIT_DEFAULT);

    fmq_message_free(parts[0]);
    fmq_message_free(parts[1]);
    return result;
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *data;
    TRY(fmq_device_channel(device, "data", 0, &data));
    TRY(await_peer(device, data));
    for (uint32_t number = 0; number < BODY_COUNT; number++)
        TRY(send_body(data, number));
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
