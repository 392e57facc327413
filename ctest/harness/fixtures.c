// What a case works with: checks, names, handles and payloads.

#include "runner.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <time.h>

enum { TRANSFER_TIMEOUT_MS = 10000 };

void test_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n  fmq_last_error(): \"%s\"\n", fmq_last_error());
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void test_check_eq(const char *file, int line, const char *what, int64_t actual, int64_t expected) {
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void test_check_text(const char *file, int line, const char *what, const char *actual, const char *wanted, bool whole) {
    if (!actual)
        test_fail(file, line, "%s is null", what);
    if (whole ? strcmp(actual, wanted) != 0 : !strstr(actual, wanted))
        test_fail(file, line, "%s is \"%s\", %s \"%s\"", what, actual, whole ? "not" : "which lacks", wanted);
}

const char *test_format(const char *format, ...) {
    // The list keeps each text reachable, so that the leak check passes over it.
    static struct kept {
        struct kept *next;
        char *text;
    } * _Atomic texts;

    struct kept *kept = malloc(sizeof *kept);
    va_list arguments;
    va_start(arguments, format);
    CHECK(kept && vasprintf(&kept->text, format, arguments) >= 0);
    va_end(arguments);
    kept->next = atomic_exchange(&texts, kept);
    return kept->text;
}

const char *test_kind(void) {
    return current_run.kind;
}

bool test_on_shmem(void) {
    return strcmp(current_run.kind, "shmem") == 0;
}

const char *test_session(void) {
    return test_format("test-%08x", current_run.shmid);
}

uint32_t test_shmid(void) {
    return current_run.shmid;
}

const char *test_path(const char *name) {
    return test_format("%s/%s", current_run.scratch, name);
}

const char *test_address(const char *name) {
    return test_format("ipc://%s", test_path(name));
}

const char *test_tcp_address(void) {
    uint32_t id = current_run.shmid;
    return test_format("tcp://127.%u.%u.%u:*", 1 + (id >> 16) % 254, id >> 8 & 0xff, id & 0xff);
}

int64_t test_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void test_sleep_ms(unsigned milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0) {
    }
}

fmq_config *test_config(void) {
    fmq_config *config;
    CHECK_OK(fmq_config_new(&config));
    CHECK_OK(fmq_config_set_string(config, "session", test_session()));
    CHECK_OK(fmq_config_set_uint(config, "shmid", test_shmid()));
    return config;
}

fmq_transport *test_transport_of(const char *kind) {
    fmq_config *config = test_config();
    fmq_transport *transport;
    CHECK_OK(fmq_transport_new(kind, config, &transport));
    fmq_config_free(config);
    return transport;
}

fmq_transport *test_transport(void) {
    return test_transport_of(test_kind());
}

fmq_channel *test_bind(const fmq_transport *transport, const char *socket_type, const char *name) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, name, socket_type, &channel));
    CHECK_OK(fmq_channel_bind(channel, test_address(name)));
    return channel;
}

fmq_channel *test_connect(const fmq_transport *transport, const char *socket_type, const char *name) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, name, socket_type, &channel));
    CHECK_OK(fmq_channel_connect(channel, test_address(name)));
    return channel;
}

static uint8_t pattern_byte(uint64_t seed, size_t position) {
    uint64_t mixed = (seed + 1) * 0x9e3779b97f4a7c15u + position;
    return (uint8_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9u >> 56);
}

void pattern_fill(void *data, size_t size, uint64_t seed) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = pattern_byte(seed, i);
}

bool pattern_matches(const void *data, size_t size, uint64_t seed) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)data)[i] != pattern_byte(seed, i))
            return false;
    return true;
}

fmq_message *pattern_message(const fmq_transport *transport, size_t size, uint64_t seed) {
    fmq_message *message;
    CHECK_OK(fmq_message_new(transport, size, &message));
    pattern_fill(fmq_message_data(message), size, seed);
    return message;
}

void pattern_send(fmq_channel *channel, size_t size, uint64_t seed) {
    fmq_message *message = pattern_message(fmq_channel_transport(channel), size, seed);
    CHECK_OK(fmq_channel_send(channel, message, TRANSFER_TIMEOUT_MS));
    fmq_message_free(message);
}

void pattern_expect(fmq_channel *channel, size_t size, uint64_t seed) {
    fmq_message *message;
    CHECK_OK(fmq_message_new_empty(&message));
    CHECK_OK(fmq_channel_receive(channel, message, TRANSFER_TIMEOUT_MS));
    CHECK_PATTERN(message, size, seed);
    fmq_message_free(message);
}
