// fairmq-bsampler and fairmq-sink.

#include "program.h"

// A device with the channel "data", and the case's end of that.
struct pair {
    struct program device;
    fmq_transport *transport;
    fmq_channel *data;
};

static struct pair pair_start(const char *name, const char *arguments) {
    bool is_sink = strcmp(name, "sink") == 0;
    const char *channel = bound("data", is_sink ? "pull" : "push", "data");
    struct pair pair = {.device = device_start(name, test_format("--channel-config %s %s", channel, arguments))};
    pair.transport = test_transport();
    pair.data = test_connect(pair.transport, is_sink ? "push" : "pull", "data");
    return pair;
}

static const char *pair_end(struct pair pair, int status) {
    const char *log = program_end(pair.device, status);
    fmq_channel_free(pair.data);
    fmq_transport_free(pair.transport);
    return log;
}

CASE(the_sampler_sends_one_more_than_its_iterations, EACH_TRANSPORT) {
    struct pair pair = pair_start("bsampler", "--max-iterations 3");
    for (int number = 0; number < 4; number++) {
        fmq_message *message = receive_message(pair.data);
        CHECK_EQ(fmq_message_size(message), 1000000);
        CHECK(!fmq_message_has_more(message));
        fmq_message_free(message);
    }
    expect_silence(pair.data);
    CHECK(has_line(pair_end(pair, 0), "Done 3 iterations in [0-9.]+ms\\.$"));
}

CASE(the_sampler_sends_zeroed_aligned_parts, EACH_TRANSPORT) {
    static const char zeros[5000];
    struct pair pair = pair_start(
        "bsampler",
        "--max-iterations 1 --multipart true --num-parts 3 --memset true --msg-size 5000 --msg-alignment 4096");
    for (int part = 0; part < 2 * 3; part++) {
        fmq_message *message = receive_message(pair.data);
        CHECK_EQ(fmq_message_size(message), sizeof zeros);
        CHECK_EQ(memcmp(fmq_message_data(message), zeros, sizeof zeros), 0);
        CHECK_EQ(fmq_message_has_more(message), part % 3 != 2);
        CHECK(!test_on_shmem() || (uintptr_t)fmq_message_data(message) % 4096 == 0);
        fmq_message_free(message);
    }
    pair_end(pair, 0);
}

CASE(a_slow_sampler_waits_and_still_stops_at_once, EACH_TRANSPORT, .labels = "faults") {
    struct pair pair = pair_start("bsampler", "--msg-rate 0.001 --msg-size 0");
    EXPECT_TEXTS(pair.data, "");
    expect_silence(pair.data);
    program_press(pair.device, "q");
    CHECK_CONTAINS(pair_end(pair, 0), "Done 1 iterations");
}

CASE(the_sampler_refuses_what_it_cannot_send, EACH_TRANSPORT) {
    CHECK_CONTAINS(pair_end(pair_start("bsampler", "--msg-alignment 3"), 1), "--msg-alignment: alignment 3");
    CHECK_CONTAINS(pair_end(pair_start("bsampler", "--multipart true --num-parts 0"), 1), "num-parts: 0");
}

CASE(the_sink_writes_one_more_than_its_iterations, EACH_TRANSPORT) {
    FILE *old = fopen("out", "w");
    CHECK(old && fputs("what was here before is replaced", old) >= 0 && fclose(old) == 0);
    struct pair pair = pair_start("sink", "--max-iterations 2 --multipart true --out-filename out");
    SEND_TEXTS(pair.data, "a", "", "b");
    SEND_TEXTS(pair.data, "cd");
    SEND_TEXTS(pair.data, "e", "f");
    const char *log = pair_end(pair, 0);
    CHECK(has_line(log, "Received 2 messages in [0-9.]+ms\\.$"));
    CHECK_CONTAINS(log, "Closed 'out' after writing 6 bytes.");
    CHECK_TEXT(text_in("out"), "abcdef");
}

CASE(the_sink_keeps_its_file_and_its_count_over_a_stop, EACH_TRANSPORT) {
    struct pair pair = pair_start("sink", "--max-iterations 1 --out-filename out");
    // Larger than the sink's buffer, so that it shows in the file at once.
    pattern_send(pair.data, MIB, 1);
    CHECK_EVENTUALLY(*text_in("out") != '\0');
    program_press(pair.device, "sr");
    program_await(pair.device, "READY ---> RUNNING", 2);
    pattern_send(pair.data, KIB, 2);
    pair_end(pair, 0);

    static char bytes[2 * MIB];
    FILE *file = fopen("out", "r");
    CHECK_EQ(fread(bytes, 1, sizeof bytes, file), MIB + KIB);
    fclose(file);
    CHECK(pattern_matches(bytes, MIB, 1) && pattern_matches(bytes + MIB, KIB, 2));
}

CASE(the_sink_ends_at_its_file_size, EACH_TRANSPORT) {
    struct pair pair = pair_start("sink", "--max-file-size 5 --out-filename out");
    SEND_TEXTS(pair.data, "abc", "def", "ghi");
    CHECK_CONTAINS(pair_end(pair, 0), "--max-file-size");
    CHECK_TEXT(text_in("out"), "abcdef");
}

CASE(the_sink_fails_on_a_full_disk, EACH_TRANSPORT) {
    // A small message fails only when the buffer is written out.
    const size_t sizes[] = {10, MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct pair pair = pair_start("sink", "--max-file-size 1 --out-filename /dev/full");
        pattern_send(pair.data, sizes[i], 0);
        CHECK(has_line(pair_end(pair, 1), "cannot write to \"/dev/full\".*No space left"));
    }
}

CASE(the_sink_names_a_file_that_it_cannot_open, EACH_TRANSPORT) {
    const char *log = pair_end(pair_start("sink", "--out-filename absent/out"), 1);
    CHECK_CONTAINS(log, "cannot open --out-filename \"absent/out\": No such file");
}

CASE(the_help_tells_of_the_extra_message, ONCE) {
    CHECK_CONTAINS(program_run("bsampler", "--help", 0), "N+1");
    CHECK_CONTAINS(program_run("sink", "--help", 0), "N+1");
}
