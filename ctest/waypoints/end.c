// A device for either end of a link, on the channel "data". It knows nothing of brokers.
//
// With --send FILE, each line of the file is a message, with | between its parts. A part #N stands for N bytes of a
// pattern. Otherwise it prints each message that it receives in the same way, after "got" and the message's id.

#include "../../examples-c/example.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_PARTS = 16, LONGEST_TEXT = 200 };

struct end {
    FILE *script;
    fmq_channel *data;
    uint64_t remaining;
};

static unsigned char pattern(size_t at) {
    return (unsigned char)(at % 251);
}

static int make_part(fmq_transport *transport, const char *text, fmq_message **part) {
    if (text[0] != '#')
        return fmq_message_new_from(transport, text, strlen(text), part);
    size_t size = strtoull(text + 1, NULL, 10);
    TRY(fmq_message_new(transport, size, part));
    unsigned char *bytes = fmq_message_data(*part);
    for (size_t at = 0; at < size; at++)
        bytes[at] = pattern(at);
    return FMQ_OK;
}

static int send_line(fmq_device *device, void *user) {
    (void)device;
    struct end *end = user;
    char line[MOST_PARTS * LONGEST_TEXT], *rest = line;
    if (!fgets(line, sizeof line, end->script)) {
        say("all is sent");
        return FMQ_DONE;
    }
    line[strcspn(line, "\n")] = '\0';
    fmq_message *parts[MOST_PARTS] = {NULL};
    size_t count = 0;
    int result = FMQ_OK;
    while (rest && count < MOST_PARTS && result == FMQ_OK)
        result = make_part(fmq_channel_transport(end->data), strsep(&rest, "|"), &parts[count++]);
    if (result == FMQ_OK)
        result = fmq_channel_send_parts(end->data, parts, count, FMQ_WAIT_DEFAULT);
    while (count > 0)
        fmq_message_free(parts[--count]);
    return result;
}

static void print_part(fmq_message *part) {
    const unsigned char *bytes = fmq_message_data(part);
    size_t size = fmq_message_size(part), matching = 0;
    while (matching < size && bytes[matching] == pattern(matching))
        matching++;
    if (size > 0 && matching == size)
        printf("#%zu", size);
    else
        for (size_t at = 0; at < size && at < LONGEST_TEXT; at++)
            printf(isprint(bytes[at]) ? "%c" : "\\x%02x", bytes[at]);
}

static int print_message(fmq_device *device, fmq_message *const *parts, size_t count, size_t index, void *user) {
    (void)index;
    struct end *end = user;
    uint64_t stream, epoch, number;
    flockfile(stdout);
    if (fmq_message_position(parts[0], &stream, &epoch, &number) == FMQ_OK)
        printf("got %016" PRIx64 ":%" PRIu64 ":%" PRIu64 " ", stream, epoch, number);
    else
        printf("got - ");
    for (size_t at = 0; at < count; at++) {
        print_part(parts[at]);
        putchar(at + 1 < count ? '|' : '\n');
    }
    fflush(stdout);
    funlockfile(stdout);
    uint64_t pause_ms = number_option(device, "pause-ms");
    if (pause_ms > 0)
        fmq_device_wait_for(device, (int)pause_ms);
    return --end->remaining == 0 ? FMQ_DONE : FMQ_OK;
}

static int init_task(fmq_device *device, void *user) {
    struct end *end = user;
    char *path;
    end->remaining = number_option(device, "count");
    if (fmq_config_get_string(fmq_device_config(device), "send", &path) != FMQ_OK)
        return fmq_device_on_parts(device, "data", print_message, end);
    end->script = fopen(path, "r");
    fmq_string_free(path);
    if (!end->script)
        return fmq_fail("cannot open the file of --send");
    TRY(fmq_device_channel(device, "data", 0, &end->data));
    return fmq_device_on(device, FMQ_STAGE_CONDITIONAL_RUN, send_line, end);
}

// A producer that ends before it has a peer would drop what it has queued.
static int pre_run(fmq_device *device, void *user) {
    struct end *end = user;
    return end->script ? await_peer(device, end->data) : FMQ_OK;
}

static int set_up(fmq_device *device, void *end) {
    TRY(fmq_device_add_option(device, "send", FMQ_OPTION_STRING, NULL, "The file of messages to send"));
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "0", "How many messages to take; 0 for no limit"));
    TRY(fmq_device_add_option(device, "pause-ms", FMQ_OPTION_UINT64, "0", "How long each message takes"));
    TRY(fmq_device_on(device, FMQ_STAGE_PRE_RUN, pre_run, end));
    return fmq_device_on(device, FMQ_STAGE_INIT_TASK, init_task, end);
}

int main(int argc, char **argv) {
    struct end end = {0};
    return fmq_main(argc, argv, set_up, &end);
}
