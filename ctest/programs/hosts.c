// A built-in device inside a program of one's own, and with a plugin inside it.

#include "program.h"

// Returns once a sampler has sent its two messages of that size, and has ended.
static void drain_sampler(pid_t sampler, size_t size) {
    fmq_transport *transport = test_transport();
    fmq_channel *data = test_connect(transport, "pull", "data");
    for (int number = 0; number < 2; number++) {
        fmq_message *message = receive_message(data);
        CHECK_EQ(fmq_message_size(message), size);
        fmq_message_free(message);
    }
    child_join(sampler);
    expect_silence(data);
    fmq_channel_free(data);
    fmq_transport_free(transport);
}

static void run_sampler(void *unused) {
    (void)unused;
    const char *argv[] = {"own",
                          "--control=static",
                          "--max-iterations=1",
                          "--msg-size=2KiB",
                          test_format("--transport=%s", test_kind()),
                          test_format("--shmid=%u", test_shmid()),
                          test_format("--channel-config=%s", bound("data", "push", "data"))};
    CHECK_EQ(fmq_builtin_main("bsampler", COUNT(argv), (char *const *)argv), 0);
}

CASE(a_c_program_runs_a_builtin_device, EACH_TRANSPORT) {
    drain_sampler(child_start(run_sampler, NULL), 2 * KIB);
}

CASE(an_unknown_builtin_device_is_refused, ONCE) {
    fmq_device *device;
    CHECK_OK(fmq_device_new(&device));
    CHECK_ERROR(fmq_builtin_install("spliter", device), FMQ_ERROR_CONFIG, "use one of bsampler, sink, splitter");
    fmq_device_free(device);
}

#ifdef PLUGIN_FOLDER
CASE(a_device_program_loads_plugins, EACH_TRANSPORT) {
    const char *arguments = "-S >" PLUGIN_FOLDER " -P site --control static --max-iterations 1 --msg-size 100";
    const char *channel = bound("renamed", "push", "data");
    drain_sampler(device_start("bsampler", test_format("%s --channel-config %s", arguments, channel)).pid, 200);
}
#endif
