// Replay merges at random positions and rates, while the subscribers and the recorder stall.
//
// FMQ_MERGES and FMQ_SEED choose the campaign. Each subscriber checks every message.

#include "numbered.h"

#include <stdatomic.h>

enum { SUBSCRIBERS = 4, FARTHEST_BACK = 8000, MOST_PER_MS = 20 };

static struct {
    _Atomic uint64_t published, received, replayed, starts, merges;
    _Atomic uint64_t next[SUBSCRIBERS]; // UINT64_MAX once that subscriber is done.
    atomic_int active;
    uint64_t wanted, seed;
} * shared;

static uint64_t setting(const char *name, uint64_t usual) {
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : usual;
}

static uint64_t below(uint64_t limit) {
    return (uint64_t)random() % limit;
}

static void follow_once(const fmq_transport *transport, uintptr_t index) {
    uint64_t adc, published = shared->published;
    uint64_t next = published - 1 - below(published < FARTHEST_BACK ? published : FARTHEST_BACK);
    CHECK_OK(fmq_stream_id("adc", &adc));
    const char *properties = test_format("rcvBufSize=%d gapTimeoutMs=60000 recording=%s replayFrom=%016llx:%d:%llu",
                                         16 << below(7), below(2) ? "recording" : test_address("served"),
                                         (unsigned long long)adc, EPOCH, (unsigned long long)next);
    fmq_channel *sub = channel_with(transport, "sub", properties, "+live");
    uint64_t first = next;
    for (uint64_t stalls = below(3);; stalls--) {
        do {
            uint64_t end = next + 1 + below(300);
            expect_numbers(sub, next, end);
            shared->next[index] = next = end;
            test_sleep_ms(below(20) ? 0 : below(30));
        } while (next < published || figure(sub, "replaying") || !figure(sub, "merges"));
        if (stalls == 0)
            break;
        test_sleep_ms(below(200));
        published = shared->published;
    }
    CHECK_EQ(figure(sub, "gaps"), 0);
    shared->received += next - first;
    shared->replayed += figure(sub, "replayed");
    shared->merges += figure(sub, "merges");
    fmq_channel_free(sub);
}

static void subscribe(void *index) {
    srandom(shared->seed * 100 + (uintptr_t)index);
    fmq_transport *transport = test_transport();
    CHECK_EVENTUALLY(shared->published > 0);
    while (shared->starts++ < shared->wanted)
        follow_once(transport, (uintptr_t)index);
    shared->next[(uintptr_t)index] = UINT64_MAX;
    fmq_transport_free(transport);
    shared->active--;
}

// On a busy machine, a subscriber that is slower than the stream would never merge.
static bool is_anyone_far_behind(void) {
    for (size_t index = 0; index < SUBSCRIBERS; index++)
        if (shared->next[index] < shared->published && shared->published - shared->next[index] > 2 * FARTHEST_BACK)
            return true;
    return false;
}

static void publish(void *unused) {
    (void)unused;
    fmq_transport *transport = test_transport();
    fmq_channel *pub = channel_with(transport, "pub", "sequence=keep sndBufSize=200 sndKernelSize=32KiB", "@live");
    fmq_channel *tape = channel_with(transport, "push", "sequence=keep sndBufSize=0 linger=10000", "@tape");
    for (uint64_t per_ms = 1; shared->active > 0; test_sleep_ms(below(300) ? 1 : below(300))) {
        per_ms = is_anyone_far_behind() ? 1 : below(200) ? per_ms : 1 + below(MOST_PER_MS);
        for (uint64_t sent = 0; sent < per_ms; sent++, shared->published++) {
            send_kept(pub, EPOCH, shared->published);
            send_kept(tape, EPOCH, shared->published);
        }
    }
    fmq_channel_free(pub);
    fmq_channel_free(tape);
    fmq_transport_free(transport);
}

static pid_t recorder;

static void stall_the_recorder(void *unused) {
    (void)unused;
    for (; shared->active > 0; test_sleep_ms(below(1500))) {
        child_signal(recorder, SIGSTOP);
        test_sleep_ms(below(150));
        child_signal(recorder, SIGCONT);
    }
}

CASE(random_merges_show_no_gap_and_no_repeat, EACH_TRANSPORT, .kills = true, .timeout_s = 120, .labels = "streams") {
    shared = child_shared(sizeof *shared);
    shared->wanted = setting("FMQ_MERGES", 16);
    shared->active = SUBSCRIBERS;
    srandom(shared->seed = setting("FMQ_SEED", 1));
    FILE *report = fdopen(dup(STDOUT_FILENO), "w");
    log_capture();
    recorder = start_recorder("100MB");
    pid_t children[SUBSCRIBERS + 2];
    for (uintptr_t index = 0; index < SUBSCRIBERS; index++)
        children[index] = child_start(subscribe, (void *)index);
    children[SUBSCRIBERS] = child_start(publish, NULL);
    children[SUBSCRIBERS + 1] = child_start(stall_the_recorder, NULL);
    for (size_t index = 0; index < COUNT(children); index++)
        child_join(children[index]);
    stop_recorder(recorder);
    CHECK(shared->merges >= shared->wanted);
    fprintf(report, "%llu subscribers made %llu merges, and got %llu messages, %llu of them from the recording\n",
            (unsigned long long)shared->wanted, (unsigned long long)shared->merges,
            (unsigned long long)shared->received, (unsigned long long)shared->replayed);
    fclose(report);
}
