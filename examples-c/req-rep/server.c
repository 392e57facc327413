// Answers each request on the channel "data". The reply goes to the client that asked.

#include "example.h"

static int on_request(fmq_device *device, fmq_message *request, size_t index, void *user) {
    (void)user;
    fmq_channel *clients;
    TRY(fmq_device_channel(device, "data", index, &clients));

    char reply[128];
    snprintf(reply, sizeof reply, "Reply to \"%.*s\"", TEXT_OF(request));
    return send_copy(clients, reply, strlen(reply));
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_data(device, "data", on_request, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
