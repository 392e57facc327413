// Turns each text from the channel "input" into capitals, in place, and passes it to the channel "output".

#include "example.h"

#include <ctype.h>

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index, (void)user;
    fmq_channel *output;
    TRY(fmq_device_channel(device, "output", 0, &output));

    // This copies only if the sender shared the bytes with another receiver.
    TRY(fmq_message_make_writable(message, fmq_channel_transport(output)));
    unsigned char *text = fmq_message_data(message);
    for (size_t i = 0, size = fmq_message_size(message); i < size; i++)
        text[i] = (unsigned char)toupper(text[i]);

    return fmq_channel_send(output, message, FMQ_WAIT_DEFAULT);
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_data(device, "input", on_data, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
