// What each process of a workload does. It is the same code for each library.

#include "workloads.h"
#include "library.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { REGION_BLOCKS = 16384, MAX_TRIPS = 1 << 24 };

// The sequence number that ends a stream. A whole batch can count up from it, in a signed integer too.
static const uint64_t END = INT64_MAX / 2;

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool is_measured(const struct setting *setting) {
    return atomic_load_explicit(setting->measured, memory_order_relaxed);
}

__attribute__((noipa)) void fill(void *data, size_t size, uint64_t number) {
    for (uint64_t *word = data, *end = word + size / sizeof *word; word < end; word++)
        *word = number;
}

__attribute__((noipa)) uint64_t number_in_each_word(const void *data, size_t size) {
    const uint64_t *words = data;
    uint64_t differences = 0;
    for (size_t i = 0; i < size / sizeof *words; i++)
        differences |= words[i] ^ words[0];
    if (differences)
        fail("a message has the wrong bytes");
    return words[0];
}

// ---- Senders

static inline void stream(const struct setting *setting, void (*send)(struct channel *, size_t, uint64_t), int step) {
    struct channel *output = library_channel("push", true, setting->downstream);
    for (uint64_t number = 0; !is_measured(setting); number += step)
        send(output, setting->size, number);
    send(output, setting->size, END);
}

static void send_singly(const struct setting *setting) {
    stream(setting, send_one, 1);
}

static void send_every_byte(const struct setting *setting) {
    stream(setting, send_filled, 1);
}

static void send_multipart(const struct setting *setting) {
    stream(setting, send_parts, 1);
}

static void send_batches(const struct setting *setting) {
    stream(setting, send_batch, BATCH_SIZE);
}

static void send_arrays(const struct setting *setting) {
    stream(setting, send_copies, BATCH_SIZE);
}

static char *region;
static _Alignas(128) atomic_uint_fast64_t acknowledged_blocks;

static void count_acknowledged(size_t blocks) {
    atomic_fetch_add(&acknowledged_blocks, blocks);
}

// One receiver releases the blocks in order, so a count says which are free.
static void send_next_block(struct channel *output, size_t size, uint64_t number) {
    static _Alignas(128) uint64_t sent, allowed;
    while (sent == allowed && sent == (allowed = acknowledged_blocks + REGION_BLOCKS))
        sched_yield();
    char *block = region + sent++ % REGION_BLOCKS * size;
    memcpy(block, &number, sizeof number);
    send_block(output, block, size);
}

static void send_blocks(const struct setting *setting) {
    region = library_region(REGION_BLOCKS * setting->size, count_acknowledged);
    stream(setting, send_next_block, 1);
}

static void forward(const struct setting *setting) {
    struct channel *input = library_channel("pull", false, setting->upstream);
    struct channel *output = library_channel("push", true, setting->downstream);
    while (forward_one(input, output) != END) {
    }
}

// ---- Receivers

// Checks the order of messages, and prints their rate over the time that follows the warm-up.
struct meter {
    const struct setting *setting;
    uint64_t count, count_at_start, next_reading, stride;
    double start_s, last_reading_s;
};

// The clock is read about every 100 us, whatever the rate, and at least every 512 messages.
static void meter_read_clock(struct meter *meter) {
    double now = now_s(), elapsed = now - meter->start_s;
    meter->stride = now - meter->last_reading_s < 1e-4 ? (2 * meter->stride + 1) % 512 : meter->stride / 2;
    meter->next_reading = meter->count + 1 + meter->stride;
    meter->last_reading_s = now;
    if (meter->count == 0) {
        meter->start_s = now;
    } else if (meter->count_at_start == 0 && elapsed >= meter->setting->warm_up_s) {
        meter->count_at_start = meter->count;
        meter->start_s = now;
    } else if (meter->count_at_start > 0 && elapsed >= meter->setting->measure_s && !is_measured(meter->setting)) {
        printf("{\"rate\": %.0f}\n", (double)(meter->count - meter->count_at_start) / elapsed);
        *meter->setting->measured = true;
    }
}

// Returns false at the end of the stream.
static inline bool meter_count(struct meter *meter, uint64_t number) {
    if (number == END)
        return false;
    if (number != meter->count)
        fail("a message is missing, repeated or out of order");
    if (number == meter->next_reading)
        meter_read_clock(meter);
    meter->count++;
    return true;
}

static inline void drain(const struct setting *setting, uint64_t (*receive)(struct channel *, size_t)) {
    struct channel *input = library_channel("pull", false, setting->upstream);
    struct meter meter = {.setting = setting};
    while (meter_count(&meter, receive(input, setting->size))) {
    }
}

static void receive_singly(const struct setting *setting) {
    drain(setting, receive_one);
}

static void receive_every_byte(const struct setting *setting) {
    drain(setting, receive_filled);
}

// The same writing and reading, on one buffer and with no library.
static void touch_alone(const struct setting *setting) {
    void *data = malloc(setting->size);
    for (struct meter meter = {.setting = setting}; !is_measured(setting);) {
        fill(data, setting->size, meter.count);
        meter_count(&meter, number_in_each_word(data, setting->size));
    }
    free(data);
}

static void receive_multipart(const struct setting *setting) {
    drain(setting, receive_parts);
}

static inline void drain_batches(const struct setting *setting,
                                 size_t (*receive)(struct channel *, size_t, uint64_t *)) {
    struct channel *input = library_channel("pull", false, setting->upstream);
    struct meter meter = {.setting = setting};
    uint64_t numbers[BATCH_SIZE];
    for (size_t count;;) {
        count = receive(input, setting->size, numbers);
        if (numbers[count - 1] == END + BATCH_SIZE - 1)
            return;
        for (size_t i = 0; i < count && numbers[i] < END; i++)
            meter_count(&meter, numbers[i]);
    }
}

static void receive_batches(const struct setting *setting) {
    drain_batches(setting, receive_batch);
}

static void receive_arrays(const struct setting *setting) {
    drain_batches(setting, receive_copies);
}

// ---- Fans

// Each number ends in its sender's index.
static void send_among_others(const struct setting *setting) {
    struct channel *output = library_channel("push", false, setting->downstream);
    for (uint64_t number = setting->index; !is_measured(setting); number += FAN)
        send_one(output, setting->size, number);
    send_one(output, setting->size, END);
}

static void gather(const struct setting *setting) {
    struct channel *input = library_channel("pull", true, setting->upstream);
    struct meter meter = {.setting = setting};
    for (uint64_t counts[FAN] = {0}, ends = 0; ends < FAN;) {
        uint64_t number = receive_one(input, setting->size);
        if (number == END)
            ends++;
        else
            meter_count(&meter, meter.count + number / FAN - counts[number % FAN]++);
    }
}

// Here the sender keeps the time. Its queues are short beside a run.
static void scatter(const struct setting *setting) {
    struct channel *output = library_channel("push", true, setting->downstream);
    for (struct meter meter = {.setting = setting}; !is_measured(setting); meter_count(&meter, meter.count))
        send_one(output, setting->size, meter.count);
    for (; *setting->finished < FAN; usleep(1000))
        send_one(output, setting->size, END);
}

static void receive_a_share(const struct setting *setting) {
    struct channel *input = library_channel("pull", false, setting->upstream);
    for (uint64_t least = 0, number; (number = receive_one(input, setting->size)) != END; least = number + 1)
        if (number < least)
            fail("a message is repeated or out of order");
}

static struct channel *branch(const char *socket_type, bool bind, const char *address, unsigned index) {
    char text[2 * ADDRESS_SIZE];
    snprintf(text, sizeof text, "%s-%u", address, index);
    return library_channel(socket_type, bind, text);
}

static void multiply(const struct setting *setting) {
    struct channel *outputs[FAN];
    for (unsigned i = 0; i < FAN; i++)
        outputs[i] = branch("push", true, setting->downstream, i);
    for (struct meter meter = {.setting = setting}; !is_measured(setting); meter_count(&meter, meter.count))
        send_to_each(outputs, setting->size, meter.count);
    send_to_each(outputs, setting->size, END);
}

static void receive_a_copy(const struct setting *setting) {
    struct channel *input = branch("pull", false, setting->upstream, setting->index);
    for (uint64_t count = 0, number; (number = receive_one(input, setting->size)) != END; count++)
        if (number != count)
            fail("a message is missing, repeated or out of order");
}

// ---- Round trips

struct calls {
    void (*send)(struct channel *, size_t, uint64_t);
    uint64_t (*receive)(struct channel *, size_t);
};

static const struct calls WITH_MESSAGES = {send_one, receive_one}, WITH_COPIES = {send_copy, receive_copy};

static inline void round_trip(struct calls calls, struct channel *peer, size_t size, uint64_t number) {
    calls.send(peer, size, number);
    if (calls.receive(peer, size) != number)
        fail("a reply has the wrong number");
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

// Each time includes one reading of the clock.
static inline void ping(const struct setting *setting, struct calls calls) {
    static float trips_s[MAX_TRIPS];
    memset(trips_s, 0, sizeof trips_s); // Takes the page faults out of the measurement.
    struct channel *peer = library_channel("pair", true, setting->downstream);

    uint64_t number = 0;
    round_trip(calls, peer, setting->size, number++);
    for (double end = now_s() + setting->warm_up_s; now_s() < end;)
        round_trip(calls, peer, setting->size, number++);

    size_t count = 0;
    for (double before = now_s(), end = before + setting->measure_s; before < end && count < MAX_TRIPS;) {
        round_trip(calls, peer, setting->size, number++);
        double after = now_s();
        trips_s[count++] = (float)(after - before);
        before = after;
    }
    round_trip(calls, peer, setting->size, END);

    qsort(trips_s, count, sizeof *trips_s, compare_floats);
    printf("{\"median\": %g, \"99.9th\": %g}\n", trips_s[count / 2], trips_s[count * 999 / 1000]);
}

static inline void echo(const struct setting *setting, struct calls calls) {
    struct channel *peer = library_channel("pair", false, setting->upstream);
    for (uint64_t number = 0; number != END;) {
        number = calls.receive(peer, setting->size);
        calls.send(peer, setting->size, number);
    }
}

static void ping_messages(const struct setting *setting) {
    ping(setting, WITH_MESSAGES);
}

static void echo_messages(const struct setting *setting) {
    echo(setting, WITH_MESSAGES);
}

static void ping_copies(const struct setting *setting) {
    ping(setting, WITH_COPIES);
}

static void echo_copies(const struct setting *setting) {
    echo(setting, WITH_COPIES);
}

const struct workload WORKLOADS[] = {
    {"stream", {{"sender", send_singly, 1, 1}, {"receiver", receive_singly, 1, 1}}},
    {"parts", {{"sender", send_multipart, 1, 1}, {"receiver", receive_multipart, 1, 1}}},
    {"batch", {{"sender", send_batches, 1, 1}, {"receiver", receive_batches, 1, 1}}},
    {"copies", {{"sender", send_arrays, 1, 1}, {"receiver", receive_arrays, 1, 1}}},
    {"region", {{"sender", send_blocks, 1, 1}, {"receiver", receive_singly, 1, 1}}},
    {"every-byte", {{"sender", send_every_byte, 1, 1}, {"receiver", receive_every_byte, 1, 1}}},
    {"every-byte-alone", {{"alone", touch_alone, 1, 1}}},
    {"chain-of-3", {{"sender", send_singly, 1, 1}, {"forwarder", forward, 1, 1}, {"receiver", receive_singly, 1, 1}}},
    {"chain-of-16", {{"sender", send_singly, 1, 1}, {"forwarder", forward, 14, 1}, {"receiver", receive_singly, 1, 1}}},
    {"4-to-1", {{"sender", send_among_others, 1, FAN}, {"receiver", gather, 1, 1}}},
    {"1-to-4", {{"sender", scatter, 1, 1}, {"receiver", receive_a_share, 1, FAN}}},
    {"copy-to-4", {{"sender", multiply, 1, 1}, {"receiver", receive_a_copy, 1, FAN}}},
    {"round-trip", {{"ping", ping_messages, 1, 1}, {"echo", echo_messages, 1, 1}}},
    {"round-trip-copies", {{"ping", ping_copies, 1, 1}, {"echo", echo_copies, 1, 1}}},
    {0},
};
