// A device that counts. With no channel "in" it is a source of --count messages, or of endless ones. Otherwise it
// passes each on to "out", if it has that, or sends it "back" for --laps more rounds. Its last line has its counts.

#include "../../examples-c/example.h"

#include <unistd.h>

struct actor {
    uint64_t received, sent, pause_us;
};

static int send_on(fmq_device *device, struct actor *actor, const char *name, uint64_t laps) {
    size_t count = fmq_device_channel_count(device, name);
    if (count == 0)
        return FMQ_OK;
    fmq_channel *channel;
    TRY(fmq_device_channel(device, name, actor->sent % count, &channel));
    TRY(send_copy(channel, &laps, sizeof laps));
    actor->sent++;
    return FMQ_OK;
}

static int produce(fmq_device *device, void *user) {
    struct actor *actor = user;
    TRY(send_on(device, actor, "out", 0));
    return actor->sent == number_option(device, "count") ? FMQ_DONE : FMQ_OK;
}

static int on_data(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index;
    struct actor *actor = user;
    uint64_t laps;
    memcpy(&laps, fmq_message_data(message), sizeof laps);
    if (actor->pause_us > 0)
        usleep((useconds_t)actor->pause_us);
    bool is_done = laps >= number_option(device, "laps");
    TRY(send_on(device, actor, is_done ? "out" : "back", laps + !is_done));
    return ++actor->received == number_option(device, "count") ? FMQ_DONE : FMQ_OK;
}

static int init_task(fmq_device *device, void *user) {
    struct actor *actor = user;
    actor->pause_us = number_option(device, "pause-us");
    while (number_option(device, "hang"))
        pause();
    if (fmq_device_channel_count(device, "in") > 0)
        return fmq_device_on_data(device, "in", on_data, actor);
    return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, produce, actor);
}

static int post_run(fmq_device *device, void *user) {
    (void)device;
    const struct actor *actor = user;
    say("received %" PRIu64 ", sent %" PRIu64, actor->received, actor->sent);
    return FMQ_OK;
}

static int set_up(fmq_device *device, void *actor) {
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "0", "End after so many messages"));
    TRY(fmq_device_add_option(device, "laps", FMQ_OPTION_UINT64, "0", "How often a message is sent back"));
    TRY(fmq_device_add_option(device, "pause-us", FMQ_OPTION_UINT64, "0", "The time that a message takes"));
    TRY(fmq_device_add_option(device, "hang", FMQ_OPTION_UINT64, "0", "If 1, never leave INITIALIZING TASK"));
    TRY(fmq_device_on(device, FMQ_STAGE_INIT_TASK, init_task, actor));
    return fmq_device_on(device, FMQ_STAGE_POST_RUN, post_run, actor);
}

int main(int argc, char **argv) {
    struct actor actor = {0};
    return fmq_main(argc, argv, set_up, &actor);
}
