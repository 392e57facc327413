// Subtracts the pedestal from each waveform of the channel "input", in place, and passes it to the channel "output".

#include "../examples-c/example.h"

enum { PEDESTAL = 100 };

static int on_waveform(fmq_device *device, fmq_message *waveform, size_t index, void *user) {
    (void)index, (void)user;
    int16_t *samples = fmq_message_data(waveform);
    for (size_t i = 0, count = fmq_message_size(waveform) / sizeof *samples; i < count; i++)
        samples[i] -= PEDESTAL;

    fmq_channel *output;
    TRY(fmq_device_channel(device, "output", 0, &output));
    return fmq_channel_send(output, waveform, FMQ_WAIT_DEFAULT);
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_data(device, "input", on_waveform, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
