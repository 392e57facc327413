#include "numbered.h"

fmq_channel *channel_with(const fmq_transport *transport, const char *type, const char *properties,
                          const char *endpoint) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, type, type, &channel));
    char key[32], value[256];
    for (int length; sscanf(properties, " %31[^=]=%255s%n", key, value, &length) == 2; properties += length)
        CHECK_OK(fmq_channel_set(channel, key, value));
    if (endpoint)
        CHECK_OK((*endpoint == '@' ? fmq_channel_bind : fmq_channel_connect)(channel, test_address(endpoint + 1)));
    return channel;
}

void await_peers(const fmq_channel *channel, size_t count) {
    CHECK_EVENTUALLY(fmq_channel_peer_count(channel) == count);
}

uint64_t figure(const fmq_channel *channel, const char *name) {
    uint64_t value;
    CHECK_OK(fmq_channel_figure(channel, name, &value));
    return value;
}

struct notice await_notice(fmq_channel *channel, uint32_t kind) {
    struct notice it;
    do
        CHECK_OK(fmq_channel_next_notice(channel, PATIENCE_MS, &it.kind, &it.peer, &it.stream, &it.epoch, &it.number,
                                         &it.count));
    while (it.kind != kind);
    return it;
}

// Some travel in shmem's rings, and some in blocks.
static size_t size_of(uint64_t number) {
    return sizeof number + number % 5 * 60;
}

static void send_at(fmq_channel *channel, uint64_t number, const uint64_t *epoch) {
    fmq_message *parts[] = {pattern_message(fmq_channel_transport(channel), size_of(number), number), empty_message()};
    memcpy(fmq_message_data(parts[0]), &number, sizeof number);
    if (epoch) {
        static uint64_t stream;
        if (!stream)
            CHECK_OK(fmq_stream_id("adc", &stream));
        CHECK_OK(fmq_message_set_position(parts[0], stream, *epoch, number));
    }
    CHECK_OK(fmq_channel_send_parts(channel, parts, number % 7 ? 1 : 2, 3 * PATIENCE_MS));
    fmq_message_free(parts[0]);
    fmq_message_free(parts[1]);
}

void send_numbered(fmq_channel *channel, uint64_t number) {
    send_at(channel, number, NULL);
}

void send_kept(fmq_channel *channel, uint64_t epoch, uint64_t number) {
    send_at(channel, number, &epoch);
}

bool receive_numbered(fmq_channel *channel, int timeout_ms, uint64_t *number) {
    fmq_message *message = empty_message();
    fmq_result result = fmq_channel_receive(channel, message, timeout_ms);
    if (result != FMQ_TIMEOUT) {
        CHECK_OK(result);
        CHECK(fmq_message_size(message) >= sizeof *number);
        memcpy(number, fmq_message_data(message), sizeof *number);
        char expected[256];
        pattern_fill(expected, size_of(*number), *number);
        memcpy(expected, number, sizeof *number);
        CHECK_EQ(fmq_message_size(message), size_of(*number));
        CHECK(memcmp(fmq_message_data(message), expected, size_of(*number)) == 0);
        CHECK_EQ(fmq_message_has_more(message), *number % 7 == 0);
        if (fmq_message_has_more(message)) {
            CHECK_OK(fmq_channel_receive(channel, message, 0));
            CHECK(fmq_message_size(message) == 0 && !fmq_message_has_more(message));
        }
    }
    fmq_message_free(message);
    return result == FMQ_OK;
}

void expect_numbers(fmq_channel *channel, uint64_t first, uint64_t end) {
    for (uint64_t expected = first, number; expected < end; expected++) {
        if (!receive_numbered(channel, 2 * PATIENCE_MS, &number))
            FAIL("message %llu did not come", (unsigned long long)expected);
        CHECK_EQ(number, expected);
    }
}

static void record(void *max_size) {
    const char *input =
        test_format("name=data,type=pull,method=connect,sequence=on,rateLogging=0,address=%s", test_address("tape"));
    const char *words[] = {"record",
                           "--id=recorder",
                           "--control=static",
                           "--recording=recording",
                           "--segment-size=1MB",
                           test_format("--transport=%s", test_kind()),
                           test_format("--shmid=%u", test_shmid()),
                           test_format("--max-size=%s", (const char *)max_size),
                           test_format("--serve=%s", test_address("served")),
                           "--channel-config",
                           input};
    CHECK_EQ(fmq_builtin_main("record", COUNT(words), (char *const *)words), 0);
}

pid_t start_recorder(const char *max_size) {
    unlink(test_path("served"));
    pid_t recorder = child_start(record, (void *)max_size);
    CHECK_EVENTUALLY(access(test_path("served"), F_OK) == 0);
    return recorder;
}

void stop_recorder(pid_t recorder) {
    child_signal(recorder, SIGTERM);
    child_join(recorder);
}
