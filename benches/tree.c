// The two ends of tree.py: a publisher that takes orders, and many subscribers in one process.
//
//   bench-tree publish TYPE ADDRESS KEY=VALUE...                 reads lines of "PHASE COUNT MICROSECONDS_BETWEEN"
//   bench-tree subscribe COUNT ADDRESS,... KEY=VALUE...          prints a line of JSON when all have finished a phase
//
// Phase 0 is the warm-up, which a subscriber may join at any point. After that each must get each message once.

#include <fmq.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>

enum { MOST_PHASES = 256, MOST_SAMPLES = 1 << 16, BURST = 256 };

struct note {
    uint64_t number, sent_ns, phase, index, count;
    char padding[24];
};

struct subscriber {
    fmq_channel *channel;
    uint64_t next;
    bool has_begun;
};

static struct phase {
    size_t finished, sampled;
    uint64_t first_ns; // When the last subscriber got the first message.
    uint64_t slowest_ns;
    uint64_t latencies[MOST_SAMPLES];
} phases[MOST_PHASES];

static fmq_transport *transport;

static void require(bool holds, const char *complaint) {
    if (!holds) {
        fprintf(stderr, "bench-tree: %s\n", complaint);
        exit(1);
    }
}

static void check(fmq_result result) {
    if (result != FMQ_OK)
        require(false, fmq_last_error());
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static fmq_channel *open_channel(const char *type, const char *address, char **properties) {
    fmq_channel *channel;
    check(fmq_channel_new(transport, "data", type, &channel));
    for (; *properties; properties++) {
        char key[64], value[64];
        require(sscanf(*properties, "%63[^=]=%63s", key, value) == 2, "write a property as KEY=VALUE");
        check(fmq_channel_set(channel, key, value));
    }
    check(strcmp(type, "pub") == 0 ? fmq_channel_bind(channel, address) : fmq_channel_connect(channel, address));
    return channel;
}

static void publish(fmq_channel *channel) {
    struct note note = {0};
    for (uint64_t pause_us; scanf("%" SCNu64 "%" SCNu64 "%" SCNu64, &note.phase, &note.count, &pause_us) == 3;) {
        // By the clock, since the time that sends and wake-ups take would lower a high rate.
        uint64_t due_ns = now_ns();
        for (note.index = 0; note.index < note.count; note.index++, note.number++, due_ns += pause_us * 1000) {
            struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
            if (pause_us > 0)
                clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
            fmq_message *message;
            note.sent_ns = now_ns();
            check(fmq_message_new_from(transport, &note, sizeof note, &message));
            check(fmq_channel_send(channel, message, -1));
            fmq_message_free(message);
        }
        puts("{}");
    }
}

static int by_value(const void *one, const void *other) {
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
    return (a > b) - (a < b);
}

static void report(struct phase *phase, const struct subscriber *all, size_t count) {
    uint64_t end_ns = now_ns(), moves = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t own;
        if (fmq_channel_figure(all[i].channel, "moves", &own) == FMQ_OK)
            moves += own;
    }
    qsort(phase->latencies, phase->sampled, sizeof(uint64_t), by_value);
    printf("{\"first_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 ", \"median_ns\": %" PRIu64 ", \"p99_ns\": %" PRIu64
           ", \"slowest_ns\": %" PRIu64 ", \"moves\": %" PRIu64 ", \"samples\": %zu}\n",
           phase->first_ns, end_ns, phase->latencies[phase->sampled / 2], phase->latencies[phase->sampled * 99 / 100],
           phase->slowest_ns, moves, phase->sampled);
}

// Says whether that ends the subscriber's part in the note's phase.
static bool take(struct subscriber *subscriber, const struct note *note) {
    bool is_first = !subscriber->has_begun;
    require(is_first ? note->phase == 0 : note->number == subscriber->next, "a message is missing or repeated");
    require(note->phase < MOST_PHASES, "there are too many phases");
    subscriber->has_begun = true;
    subscriber->next = note->number + 1;
    struct phase *phase = &phases[note->phase];
    uint64_t taken_ns = now_ns(), latency = taken_ns - note->sent_ns;
    if (note->index == 0)
        phase->first_ns = taken_ns;
    if (latency > phase->slowest_ns)
        phase->slowest_ns = latency;
    if (phase->sampled < MOST_SAMPLES)
        phase->latencies[phase->sampled++] = latency;
    return note->phase == 0 ? is_first : note->index + 1 == note->count;
}

// The descriptor signals an edge, so a subscriber must be found empty before each sleep, the first one too.
static void drain(struct subscriber *subscriber, fmq_message *message, const struct subscriber *all, size_t count) {
    fmq_result result;
    while ((result = fmq_channel_receive(subscriber->channel, message, 0)) == FMQ_OK) {
        const struct note *note = fmq_message_data(message);
        if (take(subscriber, note) && ++phases[note->phase].finished == count)
            report(&phases[note->phase], all, count);
    }
    if (result != FMQ_TIMEOUT)
        check(result);
}

// Several lists of addresses, with spaces between them, are taken in turn.
static void subscribe(size_t count, char *lists, char **properties) {
    struct subscriber *all = calloc(count, sizeof *all);
    char *addresses[256];
    size_t choices = 0;
    for (char *list = strtok(lists, " "); list && choices < 256; list = strtok(NULL, " "))
        addresses[choices++] = list;
    int set = epoll_create1(0);
    require(all && choices > 0 && set >= 0, "cannot set the subscribers up");
    fmq_message *message;
    check(fmq_message_new_empty(&message));
    for (size_t i = 0; i < count; i++) {
        int descriptor;
        all[i].channel = open_channel("sub", addresses[i % choices], properties);
        check(fmq_channel_descriptor(all[i].channel, &descriptor));
        struct epoll_event wish = {.events = EPOLLIN, .data.ptr = &all[i]};
        require(epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &wish) == 0, "cannot watch a channel");
        drain(&all[i], message, all, count);
    }
    for (struct epoll_event ready[BURST];;)
        for (int at = epoll_wait(set, ready, BURST, -1) - 1; at >= 0; at--)
            drain(ready[at].data.ptr, message, all, count);
}

int main(int argc, char **argv) {
    require(argc >= 4, "run it through tree.py");
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(fmq_transport_new("zeromq", NULL, &transport));
    if (strcmp(argv[1], "publish") == 0)
        publish(open_channel(argv[2], argv[3], argv + 4));
    else
        subscribe(strtoul(argv[2], NULL, 10), argv[3], argv + 4);
    return 0;
}
