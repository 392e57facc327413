// The device of device.h, in C.

#include "device.h"

static bool is_set_to(fmq_device *device, const char *option, const char *wanted) {
    char *value;
    CHECK_OK(fmq_config_get_string(fmq_device_config(device), option, &value));
    bool is_equal = strcmp(value, wanted) == 0;
    fmq_string_free(value);
    return is_equal;
}

static int wait_if_asked(fmq_device *device, void *stage) {
    if (!is_set_to(device, "wait-in", stage))
        return FMQ_OK;
    puts("asleep");
    return fmq_device_wait_for(device, FMQ_WAIT_FOREVER);
}

static int report(fmq_device *device) {
    uint64_t segment_size;
    CHECK_OK(fmq_config_get_bytes(fmq_device_config(device), "shm-segment-size", &segment_size));
    printf("report: segment=%llu", (unsigned long long)segment_size);
    fmq_channel *data;
    for (size_t index = 0; fmq_device_channel(device, "data", index, &data) == FMQ_OK; index++) {
        printf(" | %s %s %s", channel_property(data, "type"), channel_property(data, "method"),
               channel_property(data, "address"));
        printf(" %s rcvBufSize=%s autoBind=%s", fmq_transport_kind(fmq_channel_transport(data)),
               channel_property(data, "rcvBufSize"), channel_property(data, "autoBind"));
    }
    return puts(" ."), FMQ_OK;
}

static int run(fmq_device *device, void *unused) {
    static unsigned runs;
    (void)unused;
    if (is_set_to(device, "task", "report"))
        return report(device);
    if (is_set_to(device, "task", "recover") && runs++ == 0)
        return fmq_device_wait_for(device, FMQ_WAIT_FOREVER);

    bool floods = is_set_to(device, "task", "flood");
    fmq_channel *data;
    fmq_message *message = empty_message();
    fmq_result result = fmq_device_channel(device, "data", 0, &data);
    for (size_t sent = 0; floods && result == FMQ_OK; sent++) {
        if (sent == 1)
            puts("has sent one");
        result = fmq_message_allocate(message, fmq_channel_transport(data), FLOOD_SIZE, 0, FMQ_WAIT_FOREVER);
        result = result == FMQ_OK ? fmq_channel_send(data, message, FMQ_WAIT_FOREVER) : result;
    }
    while (result == FMQ_OK && (result = fmq_channel_receive(data, message, FMQ_WAIT_FOREVER)) == FMQ_OK)
        printf("got %.*s\n", (int)fmq_message_size(message), (const char *)fmq_message_data(message));
    fmq_message_free(message);
    return result;
}

static int set_up(fmq_device *device, void *unused) {
    CHECK_OK(fmq_device_add_option(device, "task", FMQ_OPTION_STRING, "report", "What to do."));
    CHECK_OK(fmq_device_add_option(device, "wait-in", FMQ_OPTION_STRING, "", "Where to wait."));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_BIND, wait_if_asked, "Bind"));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_CONNECT, wait_if_asked, "Connect"));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_INIT_TASK, wait_if_asked, "InitTask"));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_PRE_RUN, wait_if_asked, "PreRun"));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_RESET_TASK, wait_if_asked, "ResetTask"));
    CHECK_OK(fmq_device_on(device, FMQ_STAGE_RESET, wait_if_asked, "Reset"));
    return fmq_device_on(device, FMQ_STAGE_RUN, run, unused);
}

int device_main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
