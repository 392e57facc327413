// Sends two texts to each address of the channel "data" in turn. `fmq ctl attach` and `detach` do the same from
// outside.

#include "example.h"

static int await_notice(fmq_channel *channel, uint32_t wanted) {
    for (uint32_t kind;;) {
        TRY(fmq_channel_next_notice(channel, 60000, &kind, NULL, NULL, NULL, NULL, NULL));
        if (kind == wanted)
            return FMQ_OK;
    }
}

static int serve(fmq_channel *data, const char *address, uint64_t *sent) {
    TRY(fmq_channel_attach(data, address));
    TRY(await_notice(data, FMQ_NOTICE_JOINED));
    TRY(send_numbered_text(data, "Hello", ++*sent));
    TRY(send_numbered_text(data, "Hello", ++*sent));
    // What is queued for it still arrives.
    uint64_t lost;
    TRY(fmq_channel_detach(data, address, &lost));
    TRY(await_notice(data, FMQ_NOTICE_LEFT));
    say("A sink has left, and %" PRIu64 " texts were lost", lost);
    return FMQ_OK;
}

static int serve_all(fmq_channel *data, char *addresses) {
    // The channel starts with both sinks.
    for (int sink = 0; sink < 2; sink++)
        TRY(await_notice(data, FMQ_NOTICE_JOINED));
    TRY(fmq_channel_detach(data, addresses, NULL));
    for (int sink = 0; sink < 2; sink++)
        TRY(await_notice(data, FMQ_NOTICE_LEFT));
    uint64_t sent = 0;
    for (const char *address = strtok(addresses, ","); address; address = strtok(NULL, ","))
        TRY(serve(data, address, &sent));
    return FMQ_OK;
}

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *data;
    char *addresses;
    TRY(fmq_device_channel(device, "data", 0, &data));
    TRY(fmq_channel_get(data, "address", &addresses));
    int result = serve_all(data, addresses);
    fmq_string_free(addresses);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on(device, FMQ_STAGE_RUN, run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
