// A device whose loop never ends by itself, and which knows nothing of the remote control. Its channels say what it is:
//
//   in       it takes a message from each sub-channel in turn. With no "in", it is a source
//   out      it passes each message on. A source sends one more in PostRun
//   ack      a source waits for an acknowledgement of each message, and any other device sends one
//   unread   it never reads this
//
// In PostRun it prints how many messages it has made or taken. A send that fails counts too, so that a loss shows.

#include "example.h"

#include <unistd.h>

static uint64_t handled;

static fmq_channel *find(const fmq_device *device, const char *name, size_t index) {
    fmq_channel *channel = NULL;
    fmq_device_channel(device, name, index, &channel);
    return channel;
}

static int handle(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index, (void)user;
    fmq_channel *out = find(device, "out", 0), *ack = find(device, "ack", 0);
    // A STOP that comes too early ends this wait, and loses the message.
    if (number_option(device, "delay-ms") > 0)
        TRY(fmq_device_wait_for(device, (int32_t)number_option(device, "delay-ms")));
    handled++;
    if (out)
        TRY(fmq_channel_send(out, message, FMQ_WAIT_DEFAULT));
    return ack ? send_copy(ack, "", 0) : FMQ_OK;
}

static int make(fmq_device *device) {
    static const char payload[4096];
    handled++;
    return send_copy(find(device, "out", 0), payload, sizeof payload);
}

static int turn(fmq_device *device, void *user) {
    static fmq_message *message;
    if (!message)
        TRY(fmq_message_new_empty(&message));
    if (!find(device, "in", 0)) {
        TRY(make(device));
        fmq_channel *ack = find(device, "ack", 0);
        return ack && handled > 100 ? fmq_channel_receive(ack, message, FMQ_WAIT_DEFAULT) : FMQ_OK;
    }
    for (size_t index = 0; find(device, "in", index); index++) {
        TRY(fmq_channel_receive(find(device, "in", index), message, FMQ_WAIT_DEFAULT));
        TRY(handle(device, message, index, user));
    }
    return FMQ_OK;
}

static int loop(fmq_device *device, void *user) {
    while (!fmq_device_should_stop(device))
        TRY(turn(device, user));
    return FMQ_OK;
}

static int hoard(fmq_device *device, void *user) {
    (void)user;
    fmq_message *kept;
    TRY(fmq_message_new_empty(&kept));
    return fmq_channel_receive(find(device, "in", 0), kept, FMQ_WAIT_DEFAULT);
}

static int hang(fmq_device *device, void *user) {
    (void)device, (void)user;
    return pause();
}

static int post_run(fmq_device *device, void *user) {
    (void)user;
    int result = find(device, "in", 0) ? FMQ_OK : make(device);
    char *id;
    TRY(fmq_config_get_string(fmq_device_config(device), "id", &id));
    say("%s: handled %" PRIu64, id, handled);
    fmq_string_free(id);
    return result;
}

static int choose_style(fmq_device *device, void *user) {
    char *style;
    TRY(fmq_config_get_string(fmq_device_config(device), "style", &style));
    int result = !strcmp(style, "data")    ? fmq_device_on_data(device, "in", handle, user)
                 : !strcmp(style, "run")   ? fmq_device_on(device, FMQ_STAGE_RUN, loop, user)
                 : !strcmp(style, "hang")  ? fmq_device_on(device, FMQ_STAGE_RUN, hang, user)
                 : !strcmp(style, "hoard") ? fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, hoard, user)
                                           : fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, turn, user);
    fmq_string_free(style);
    return result;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "style", FMQ_OPTION_STRING, "turns", "turns, data, run, hoard or hang"));
    TRY(fmq_device_add_option(device, "delay-ms", FMQ_OPTION_UINT64, "0", "The work on each message"));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT_TASK, choose_style, user));
    return fmq_device_on(device, FMQ_STAGE_POST_RUN, post_run, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
