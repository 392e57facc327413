// Passes each message from the channel "input" to "output". While the property "qc" is true, the channel "qc" gets it
// too, with no copy. A controller may change that property at any time.

#include "example.h"

static int send_to_check(fmq_device *device, const fmq_message *message) {
    fmq_channel *qc;
    fmq_message *copy;
    TRY(fmq_device_channel(device, "qc", 0, &qc));
    TRY(fmq_message_new_empty(&copy));
    fmq_result result = fmq_message_share(copy, message);
    if (result == FMQ_OK)
        result = fmq_channel_send(qc, copy, FMQ_WAIT_DEFAULT);
    fmq_message_free(copy);
    return result;
}

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index, (void)user;
    bool is_checked;
    TRY(fmq_config_get_bool(fmq_device_config(device), "qc", &is_checked));
    if (is_checked)
        TRY(send_to_check(device, message));

    fmq_channel *output;
    TRY(fmq_device_channel(device, "output", 0, &output));
    return fmq_channel_send(output, message, FMQ_WAIT_DEFAULT);
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "qc", FMQ_OPTION_BOOL, "true", "Whether the quality check gets the data"));
    return fmq_device_on_data(device, "input", on_data, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
