// Replay merge with a real recorder. Each case runs with the recording in a folder, and with it served.

#include "numbered.h"

#include <poll.h>

#define STREAMS EACH_TRANSPORT, .labels = "streams"

// The publisher gives the recorder a lossless path of its own, so that the cases choose what the recording lacks.
static struct {
    fmq_transport *transport;
    fmq_channel *pub, *tape, *subs[2];
    pid_t recorder;
} rig;

static void start(const char *max_size) {
    log_capture();
    rig.recorder = start_recorder(max_size);
    rig.transport = test_transport();
    rig.pub = channel_with(rig.transport, "pub", "sequence=keep sndBufSize=50 sndKernelSize=8KiB", "@live");
    rig.tape = channel_with(rig.transport, "push", "sequence=keep sndBufSize=0", "@tape");
}

static void subscribe(const char *properties) {
    const char *places[] = {"recording", test_address("served")};
    for (size_t at = 0; at < COUNT(places); at++) {
        fmq_channel_free(rig.subs[at]);
        const char *all = test_format("rcvBufSize=50 recording=%s %s", places[at], properties);
        rig.subs[at] = channel_with(rig.transport, "sub", all, "+live");
    }
}

#define EACH_SUB(sub) for (fmq_channel **at_ = rig.subs, *sub; at_ < rig.subs + COUNT(rig.subs) && (sub = *at_); at_++)

static void send_to(fmq_channel *channel, uint64_t epoch, uint64_t first, uint64_t end) {
    for (uint64_t number = first; number < end; number++)
        send_kept(channel, epoch, number);
}

static void publish(uint64_t epoch, uint64_t first, uint64_t end) {
    send_to(rig.pub, epoch, first, end);
    send_to(rig.tape, epoch, first, end);
}

static void expect_all(uint64_t first, uint64_t end) {
    EACH_SUB(sub) expect_numbers(sub, first, end);
}

// The publisher's heartbeat is what tells a subscriber of a quiet stream that it has caught up.
static void await_live(void) {
    uint64_t number;
    EACH_SUB(sub) CHECK_EVENTUALLY(!receive_numbered(sub, 0, &number) && !figure(sub, "replaying"));
}

static void finish(uint64_t lost) {
    EACH_SUB(sub) {
        expect_silence(sub);
        CHECK_EQ(figure(sub, "lost"), lost);
        fmq_channel_free(sub);
    }
    if (rig.recorder)
        stop_recorder(rig.recorder);
    fmq_channel_free(rig.pub);
    fmq_channel_free(rig.tape);
    fmq_transport_free(rig.transport);
}

CASE(a_late_subscriber_joins_and_after_a_stall_joins_again, STREAMS) {
    start("0");
    publish(EPOCH, 0, 3000);
    subscribe("replayFrom=start");
    expect_all(0, 3000);
    await_live();
    // Only the live path has these.
    send_to(rig.pub, EPOCH, 3000, 3020);
    expect_all(3000, 3020);
    send_to(rig.tape, EPOCH, 3000, 3020);
    publish(EPOCH, 3020, 9000);
    expect_all(3020, 9000);
    await_live();
    EACH_SUB(sub) {
        CHECK_EQ(await_notice(sub, FMQ_NOTICE_REPLAYING).number, 0);
        CHECK_EQ(await_notice(sub, FMQ_NOTICE_LIVE).number, 3000);
        CHECK(await_notice(sub, FMQ_NOTICE_REPLAYING).number >= 3020);
        CHECK(figure(sub, "merges") >= 2 && figure(sub, "replayed") > 3000);
    }
    finish(0);
}

CASE(a_replay_starts_at_a_number_or_a_position_and_crosses_restarts, STREAMS) {
    start("0");
    publish(EPOCH, 0, 500);
    publish(EPOCH + 1, 0, 300);
    uint64_t adc;
    CHECK_OK(fmq_stream_id("adc", &adc));
    subscribe(test_format("replayFrom=%016llx:%d:450", (unsigned long long)adc, EPOCH));
    expect_all(450, 500);
    expect_all(0, 300);
    EACH_SUB(sub) CHECK_EQ(await_notice(sub, FMQ_NOTICE_RESTART).epoch, EPOCH + 1);
    subscribe("replayFrom=123");
    expect_all(123, 300);
    finish(0);
}

CASE(a_recorder_that_lags_or_restarts_is_waited_for, STREAMS) {
    start("0");
    subscribe("replayFrom=start gapTimeoutMs=60000");
    publish(EPOCH, 0, 100);
    expect_all(0, 100);
    await_live();
    for (uint64_t first = 100; first < 500; first += 200) {
        if (first > 100)
            stop_recorder(rig.recorder);
        send_to(rig.pub, EPOCH, first + 180, first + 200);
        EACH_SUB(sub) expect_silence(sub);
        if (first > 100) {
            await_peers(rig.tape, 0);
            rig.recorder = start_recorder("0");
        }
        send_to(rig.tape, EPOCH, first, first + 200);
        expect_all(first, first + 200);
    }
    finish(0);
}

CASE(a_gap_in_the_recording_is_filled_from_the_live_stream_or_counted, STREAMS) {
    start("0");
    subscribe("replayFrom=start");
    publish(EPOCH, 0, 100);
    expect_all(0, 100);
    await_live();
    send_to(rig.tape, EPOCH, 100, 200);
    send_to(rig.pub, EPOCH, 200, 220);
    send_to(rig.tape, EPOCH, 230, 300);
    send_to(rig.pub, EPOCH, 299, 300);
    expect_all(100, 220);
    expect_all(230, 300);
    EACH_SUB(sub) CHECK_EQ(await_notice(sub, FMQ_NOTICE_GAP).number, 220);
    finish(10);
}

CASE(what_the_recorder_has_deleted_is_a_gap_unless_the_oldest_was_asked_for, STREAMS) {
    enum { SENT = 12000 };
    start("200KB");
    publish(EPOCH, 0, SENT);
    subscribe(test_format("replayFrom=%d", SENT - 1));
    expect_all(SENT - 1, SENT);
    uint64_t oldest = 0;
    for (int asks_for_all = 0; asks_for_all < 2; asks_for_all++) {
        subscribe(asks_for_all ? "replayFrom=0" : "replayFrom=start");
        EACH_SUB(sub) {
            CHECK(receive_numbered(sub, PATIENCE_MS, &oldest) && oldest > 0);
            expect_numbers(sub, oldest + 1, SENT);
            CHECK_EQ(figure(sub, "lost"), asks_for_all ? oldest : 0);
        }
    }
    finish(oldest);
}

CASE(without_its_recorder_a_subscriber_goes_on_and_takes_it_back_later, STREAMS) {
    start("0");
    subscribe("replayFrom=start gapTimeoutMs=1500");
    publish(EPOCH, 0, 10);
    expect_all(0, 10);
    await_live();
    stop_recorder(rig.recorder);
    for (uint64_t number = 11; number < 50; number += 2)
        send_kept(rig.pub, EPOCH, number);
    for (uint64_t number = 11; number < 50; number += 2)
        expect_all(number, number + 1);
    CHECK_EQ(log_count("goes on without its recording"), 2);
    await_peers(rig.tape, 0);
    rig.recorder = start_recorder("0");
    send_to(rig.tape, EPOCH, 50, 80);
    expect_all(50, 80);
    finish(20);
}

CASE(pollers_and_event_loops_follow_a_replay_with_no_publisher, STREAMS) {
    start("0");
    CHECK_OK(fmq_channel_close(rig.pub));
    subscribe("replayFrom=start");
    fmq_poller *poller;
    CHECK_OK(fmq_poller_new(&poller));
    CHECK_OK(fmq_poller_add(poller, rig.subs[0], FMQ_EVENT_INPUT));
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(fmq_channel_descriptor(rig.subs[1], &watched.fd));
    for (uint64_t expected = 0, number; expected < 600; expected++) {
        if (expected % 200 == 0) {
            EACH_SUB(sub) expect_silence(sub);
            send_to(rig.tape, EPOCH, expected, expected + 200);
        }
        CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
        CHECK(receive_numbered(rig.subs[0], 0, &number) && number == expected);
        for (uint32_t events; CHECK_OK(fmq_channel_events(rig.subs[1], &events)), !(events & FMQ_EVENT_INPUT);)
            CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
        CHECK(receive_numbered(rig.subs[1], 0, &number) && number == expected);
    }
    fmq_poller_free(poller);
    finish(0);
}

CASE(the_deleted_end_of_an_epoch_is_logged, STREAMS) {
    enum { SENT = 4000 };
    start("200KB");
    send_to(rig.tape, EPOCH, 0, 10);
    // Another stream pushes that epoch out.
    for (uint64_t number = 0; number < SENT; number++) {
        fmq_message *message = pattern_message(rig.transport, 100, number);
        CHECK_OK(fmq_message_set_position(message, 1, EPOCH, number));
        CHECK_OK(fmq_channel_send(rig.tape, message, PATIENCE_MS));
        fmq_message_free(message);
    }
    send_to(rig.tape, EPOCH + 1, 0, 10);
    publish(EPOCH + 2, 0, 10);
    uint64_t adc;
    CHECK_OK(fmq_stream_id("adc", &adc));
    subscribe(test_format("replayFrom=%016llx:%d:9", (unsigned long long)adc, EPOCH + 2));
    expect_all(9, 10);
    subscribe(test_format("replayFrom=%016llx:%d:5", (unsigned long long)adc, EPOCH));
    expect_all(0, 10);
    expect_all(0, 10);
    CHECK_EQ(log_count("are lost, and cannot be counted"), COUNT(rig.subs));
    finish(0);
}
