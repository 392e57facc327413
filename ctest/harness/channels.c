// Fixtures for the cases on messages, channels and regions.

#include "channels.h"

enum { SILENCE_MS = 50, FULL_AFTER_MS = 300, MAX_TEXTS = 8 };

struct link link_open(const char *bound_type, const char *connected_type) {
    struct link link = {.transport = test_transport()};
    link.bound = test_bind(link.transport, bound_type, "link");
    link.connected = test_connect(link.transport, connected_type, "link");
    CHECK_EVENTUALLY(fmq_channel_peer_count(link.bound) == 1 && fmq_channel_peer_count(link.connected) == 1);
    return link;
}

void link_close(struct link link) {
    fmq_channel_free(link.connected);
    fmq_channel_free(link.bound);
    fmq_transport_free(link.transport);
}

fmq_channel *channel_with_queues(const fmq_transport *transport, const char *socket_type, unsigned size) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, "data", socket_type, &channel));
    CHECK_OK(fmq_channel_set(channel, "sndBufSize", test_format("%u", size)));
    CHECK_OK(fmq_channel_set(channel, "rcvBufSize", test_format("%u", size)));
    CHECK_OK(fmq_channel_set(channel, "sndKernelSize", "128KiB"));
    CHECK_OK(fmq_channel_set(channel, "rcvKernelSize", "128KiB"));
    return channel;
}

const char *channel_property(const fmq_channel *channel, const char *key) {
    char *value;
    CHECK_OK(fmq_channel_get(channel, key, &value));
    const char *kept = test_format("%s", value);
    fmq_string_free(value);
    return kept;
}

size_t channel_fill(fmq_channel *channel, size_t message_size) {
    for (size_t sent = 0;; sent++) {
        CHECK(sent < 10000);
        fmq_message *message = pattern_message(fmq_channel_transport(channel), message_size, sent);
        fmq_result result = fmq_channel_send(channel, message, FULL_AFTER_MS);
        if (result == FMQ_TIMEOUT) {
            test_await_idle(0);
            result = fmq_channel_send(channel, message, 0);
        }
        fmq_message_free(message);
        if (result == FMQ_TIMEOUT)
            return sent;
        CHECK_OK(result);
    }
}

void expect_silence(fmq_channel *channel) {
    fmq_message *message = empty_message();
    CHECK_EQ(fmq_channel_receive(channel, message, SILENCE_MS), FMQ_TIMEOUT);
    fmq_message_free(message);
}

fmq_message *empty_message(void) {
    fmq_message *message;
    CHECK_OK(fmq_message_new_empty(&message));
    return message;
}

fmq_message *receive_message(fmq_channel *channel) {
    fmq_message *message = empty_message();
    CHECK_OK(fmq_channel_receive(channel, message, PATIENCE_MS));
    return message;
}

void send_and_free(fmq_channel *channel, fmq_message *message) {
    CHECK_OK(fmq_channel_send(channel, message, PATIENCE_MS));
    fmq_message_free(message);
}

void send_texts(fmq_channel *channel, const char *const *texts) {
    fmq_message *parts[MAX_TEXTS] = {NULL};
    size_t count = 0;
    for (; texts[count]; count++) {
        CHECK(count < MAX_TEXTS);
        CHECK_OK(
            fmq_message_new_from(fmq_channel_transport(channel), texts[count], strlen(texts[count]), &parts[count]));
    }
    CHECK_OK(fmq_channel_send_parts(channel, parts, count, PATIENCE_MS));
    while (count > 0)
        fmq_message_free(parts[--count]);
}

void expect_texts(fmq_channel *channel, const char *const *texts) {
    for (; *texts; texts++) {
        fmq_message *part = receive_message(channel);
        int size = (int)fmq_message_size(part);
        CHECK_TEXT(test_format("%.*s", size, size > 0 ? (const char *)fmq_message_data(part) : ""), *texts);
        CHECK_EQ(size, strlen(*texts));
        CHECK_EQ(fmq_message_has_more(part), texts[1] != NULL);
        fmq_message_free(part);
    }
}

void log_capture(void) {
    CHECK(freopen(test_path("log"), "a", stdout));
}

size_t log_count(const char *part) {
    FILE *log = fopen(test_path("log"), "r");
    CHECK(log);
    size_t count = 0;
    for (char line[4096]; fgets(line, sizeof line, log);)
        count += strstr(line, part) != NULL;
    fclose(log);
    return count;
}
