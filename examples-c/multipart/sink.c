// Prints the two-part messages that come on the channel "data", until a header says that it is the last.

#include "example.h"
#include "header.h"

static int on_parts(fmq_device *device, fmq_message *const *parts, size_t count, size_t index, void *user) {
    (void)device, (void)index, (void)user;
    struct header header;
    if (count != 2 || fmq_message_size(parts[0]) != sizeof header)
        return fmq_fail("expected a header and a body");

    memcpy(&header, fmq_message_data(parts[0]), sizeof header);
    say("message %" PRIu32 " holds \"%.*s\"", header.number, TEXT_OF(parts[1]));
    return header.is_last ? FMQ_DONE : FMQ_OK;
}

static int set_up(fmq_device *device, void *user) {
    return fmq_device_on_parts(device, "data", on_parts, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
