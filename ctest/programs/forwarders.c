// fairmq-splitter, fairmq-merger, fairmq-multiplier and fairmq-proxy.

#include "program.h"

// A forwarder that binds each of its sub-channels, and the case's own ends.
struct bench {
    struct program device;
    fmq_transport *transport;
    fmq_channel *ends[4];
    size_t count;
};

static struct bench bench_start(const char *name, const char *inputs, const char *outputs, const char *more) {
    const char *channels = test_format("%s %s", bound("data-in", "pull", inputs), bound("data-out", "push", outputs));
    struct bench bench = {.device = device_start(name, test_format("--channel-config %s%s", channels, more))};
    program_await(bench.device, "READY ---> RUNNING", 1);
    bench.transport = test_transport();
    return bench;
}

static fmq_channel *bench_connect(struct bench *bench, const char *socket_type, const char *name) {
    CHECK(bench->count < COUNT(bench->ends));
    fmq_channel *channel = bench->ends[bench->count++] = test_connect(bench->transport, socket_type, name);
    CHECK_EVENTUALLY(fmq_channel_peer_count(channel) == 1);
    return channel;
}

static const char *bench_stop(struct bench bench) {
    const char *log = program_stop(bench.device);
    while (bench.count > 0)
        fmq_channel_free(bench.ends[--bench.count]);
    fmq_transport_free(bench.transport);
    return log;
}

static void stop_and_run(struct program device) {
    program_press(device, "sr");
    program_await(device, "READY ---> RUNNING", 2);
}

CASE(the_proxy_forwards_whole_messages_in_order, EACH_TRANSPORT) {
    struct bench bench = bench_start("proxy", "in", "out", "");
    fmq_channel *in = bench_connect(&bench, "push", "in"), *out = bench_connect(&bench, "pull", "out");
    SEND_TEXTS(in, "header", "", "body");
    for (size_t size = 0; size < 300; size++)
        pattern_send(in, size * 37, size);
    EXPECT_TEXTS(out, "header", "", "body");
    for (size_t size = 0; size < 300; size++)
        pattern_expect(out, size * 37, size);
    expect_silence(out);
    bench_stop(bench);
}

CASE(without_multipart_each_part_goes_on_alone, EACH_TRANSPORT) {
    struct bench bench = bench_start("proxy", "in", "out", " --multipart false");
    fmq_channel *in = bench_connect(&bench, "push", "in"), *out = bench_connect(&bench, "pull", "out");
    SEND_TEXTS(in, "header", "body");
    EXPECT_TEXTS(out, "header");
    EXPECT_TEXTS(out, "body");
    bench_stop(bench);
}

CASE(the_proxy_joins_two_transports, SHMEM_ONLY) {
    struct bench bench = bench_start("proxy", "in", "out", ",transport=zeromq");
    fmq_transport *zeromq = test_transport_of("zeromq");
    fmq_channel *out = test_connect(zeromq, "pull", "out");
    pattern_send(bench_connect(&bench, "push", "in"), MIB, 7);
    pattern_expect(out, MIB, 7);
    bench_stop(bench);
    fmq_channel_free(out);
    fmq_transport_free(zeromq);
}

CASE(the_splitter_keeps_its_turn_and_its_message_over_a_stop, EACH_TRANSPORT) {
    struct bench bench = bench_start("splitter", "in", "a b", "");
    fmq_channel *in = bench_connect(&bench, "push", "in"), *a = bench_connect(&bench, "pull", "a");
    for (int number = 0; number < 6; number++)
        SEND_TEXTS(in, "number", test_format("%d", number));
    EXPECT_TEXTS(a, "number", "0");
    test_await_idle(bench.device.pid);
    stop_and_run(bench.device);
    fmq_channel *b = bench_connect(&bench, "pull", "b");
    for (int number = 1; number < 6; number++)
        EXPECT_TEXTS(number % 2 ? b : a, "number", test_format("%d", number));
    expect_silence(a);
    bench_stop(bench);
}

CASE(the_multiplier_gives_each_output_one_copy_over_a_stop, EACH_TRANSPORT) {
    const char *more = test_format(" %s --out-channel data-out spy", bound("spy", "push", "c"));
    struct bench bench = bench_start("multiplier", "in", "a b", more);
    fmq_channel *in = bench_connect(&bench, "push", "in"), *a = bench_connect(&bench, "pull", "a");
    SEND_TEXTS(in, "header", "", "body");
    pattern_send(in, MIB, 1);
    EXPECT_TEXTS(a, "header", "", "body");
    stop_and_run(bench.device);
    fmq_channel *b = bench_connect(&bench, "pull", "b"), *c = bench_connect(&bench, "pull", "c");
    EXPECT_TEXTS(b, "header", "", "body");
    EXPECT_TEXTS(c, "header", "", "body");
    for (size_t output = 1; output < bench.count; output++) {
        pattern_expect(bench.ends[output], MIB, 1);
        expect_silence(bench.ends[output]);
    }
    bench_stop(bench);
}

CASE(the_merger_takes_turns_and_keeps_each_order, EACH_TRANSPORT) {
    enum { EACH = 300 };
    struct bench bench = bench_start("merger", "a idle b", "out", "");
    fmq_channel *inputs[] = {bench_connect(&bench, "push", "a"), bench_connect(&bench, "push", "b")};
    fmq_channel *out = bench_connect(&bench, "pull", "out");
    program_press(bench.device, "s");
    program_await(bench.device, "RUNNING ---> READY", 1);
    for (int number = 0; number < 2 * EACH; number++)
        SEND_TEXTS(inputs[number / EACH], number < EACH ? "0" : "1", test_format("%d", number % EACH));
    test_await_idle(bench.device.pid);
    program_press(bench.device, "r");

    int came[2] = {0, 0};
    while (came[0] + came[1] < 2 * EACH) {
        fmq_message *source = receive_message(out);
        CHECK(fmq_message_has_more(source));
        EXPECT_TEXTS(out, test_format("%d", came[*(const char *)fmq_message_data(source) == '1']++));
        fmq_message_free(source);
        CHECK(abs(came[0] - came[1]) < EACH / 2);
    }
    bench_stop(bench);
}

CASE(an_output_with_a_timeout_drops_and_says_so, EACH_TRANSPORT) {
    const char *more = test_format(" %s,sndTimeoutMs=0 --out-channel spy data-out", bound("spy", "push", "absent"));
    struct bench bench = bench_start("multiplier", "in", "out", more);
    fmq_channel *in = bench_connect(&bench, "push", "in"), *out = bench_connect(&bench, "pull", "out");
    for (int number = 0; number < 5; number++) {
        pattern_send(in, KIB, number);
        pattern_expect(out, KIB, number);
    }
    CHECK_CONTAINS(bench_stop(bench), "spy[0]: dropped 5 messages");
}

CASE(a_message_in_hand_at_the_end_is_reported, EACH_TRANSPORT) {
    struct bench bench = bench_start("multiplier", "in", "a absent", " --out-channel data-out");
    pattern_send(bench_connect(&bench, "push", "in"), KIB, 0);
    pattern_expect(bench_connect(&bench, "pull", "a"), KIB, 0);
    CHECK_CONTAINS(bench_stop(bench), "data-out[1]: dropped 1 message");
}

CASE(a_receive_timeout_ends_the_run, EACH_TRANSPORT) {
    const char *channels =
        test_format("%s,rcvTimeoutMs=20 %s", bound("data-in", "pull", "in"), bound("data-out", "push", "out"));
    const char *log = program_end(device_start("splitter", test_format("--channel-config %s", channels)), 0);
    CHECK_CONTAINS(log, "rcvTimeoutMs");
}

static void check_refusal(const char *name, const char *output_type, const char *more, const char *cause) {
    const char *channels = test_format("%s %s", bound("data-in", "pull", "in"), bound("data-out", output_type, "out"));
    const char *log = program_end(device_start(name, test_format("--channel-config %s %s", channels, more)), 1);
    CHECK_CONTAINS(log, cause);
    CHECK(!strstr(log, "---> BOUND"));
}

CASE(wrong_channels_stop_a_forwarder_before_it_binds, EACH_TRANSPORT) {
    check_refusal("multiplier", "push", "", "--out-channel must name");
    check_refusal("merger", "push", "--in-channel other", "--in-channel: there is no channel \"other\"");
    check_refusal("proxy", "pull", "", "--out-channel: data-out[0] cannot send");
}

CASE(the_merger_lists_its_channels, ONCE) {
    CHECK_TEXT(program_run("merger", "--print-channels", 0), "data-in:1:10000\ndata-out:1:1\n");
}
