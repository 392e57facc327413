// The source and the sinks of calls.py, in C.

#include "job.h"

#include <fmq.h>
#include <stdlib.h>

static fmq_channel **channels;
static fmq_message **parts;
static size_t channel_count;

static void check(fmq_result result) {
    if (result != FMQ_OK)
        fail(fmq_last_error());
}

static int prepare(fmq_device *device, void *user) {
    (void)user;
    channel_count = fmq_device_channel_count(device, "data");
    channels = calloc(channel_count, sizeof *channels);
    parts = calloc((size_t)job.parts, sizeof *parts);
    for (size_t i = 0; i < channel_count; i++)
        check(fmq_device_channel(device, "data", i, &channels[i]));
    for (int i = 0; i < job.parts; i++)
        check(fmq_message_new_empty(&parts[i]));
    return FMQ_OK;
}

static int send_next(fmq_device *device, void *user) {
    (void)device, (void)user;
    struct label label = next_label();
    fmq_channel *output = channels[label.stream];
    for (int i = 0; i < job.parts; i++) {
        check(fmq_channel_allocate(output, parts[i], (size_t)job.size, FMQ_WAIT_FOREVER));
        *(struct label *)fmq_message_data(parts[i]) = label;
    }
    fmq_result result = job.parts == 1 ? fmq_channel_send(output, parts[0], FMQ_WAIT_FOREVER)
                                       : fmq_channel_send_parts(output, parts, (size_t)job.parts, FMQ_WAIT_FOREVER);
    return result == FMQ_OK && job.replies ? fmq_channel_receive(output, parts[0], FMQ_WAIT_FOREVER) : result;
}

static int take_parts(fmq_device *device, fmq_message *const *all, size_t count, size_t index, void *user) {
    (void)device, (void)user;
    fmq_message *last = all[count - 1];
    if (!tally(fmq_message_data(last), fmq_message_size(last), count, index))
        return FMQ_DONE;
    return job.replies ? fmq_channel_send(channels[index], last, FMQ_WAIT_FOREVER) : FMQ_OK;
}

static int take(fmq_device *device, fmq_message *message, size_t index, void *user) {
    return take_parts(device, &message, 1, index, user);
}

static int poll_all(fmq_device *device, void *user) {
    fmq_poller *poller;
    check(fmq_poller_new(&poller));
    for (size_t i = 0; i < channel_count; i++)
        check(fmq_poller_add(poller, channels[i], FMQ_EVENT_INPUT));
    int result = FMQ_OK;
    while (result == FMQ_OK && (result = fmq_poller_wait(poller, FMQ_WAIT_FOREVER)) == FMQ_OK) {
        for (size_t i = 0; i < channel_count && result == FMQ_OK; i++) {
            uint32_t events;
            check(fmq_poller_events(poller, i, &events));
            if (events) {
                check(fmq_channel_receive(channels[i], parts[0], FMQ_WAIT_FOREVER));
                result = take(device, parts[0], i, user);
            }
        }
    }
    fmq_poller_free(poller);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    check(fmq_device_on(device, FMQ_STAGE_INIT_TASK, prepare, user));
    switch (job.role) {
    case SOURCE:
        return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, send_next, user);
    case POLLER:
        return fmq_device_on(device, FMQ_STAGE_RUN, poll_all, user);
    default:
        return job.parts == 1 ? fmq_device_on_data(device, "data", take, user)
                              : fmq_device_on_parts(device, "data", take_parts, user);
    }
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
