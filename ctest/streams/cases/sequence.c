// Sequenced channels with no recording: positions, mismatches, several paths, gaps and restarts.

#include "numbered.h"

#include <poll.h>

#define STREAMS EACH_TRANSPORT, .labels = "streams"

static fmq_transport *transport;
static fmq_channel *channels[8];
static size_t channel_count;

static fmq_channel *open_channel(const char *type, const char *properties, const char *endpoint) {
    transport = transport ? transport : test_transport();
    return channels[channel_count++] = channel_with(transport, type, properties, endpoint);
}

static void close_all(void) {
    while (channel_count > 0)
        fmq_channel_free(channels[--channel_count]);
    fmq_transport_free(transport);
    transport = NULL;
}

// Message 0 is repeated until it comes, since a zeromq publisher drops all before it has seen the subscription.
static void begin(fmq_channel *pub, fmq_channel *sub) {
    uint64_t before = figure(sub, "repeats"), number;
    bool has_come = false;
    while (!has_come && figure(sub, "repeats") == before) {
        send_kept(pub, EPOCH, 0);
        has_come = receive_numbered(sub, 20, &number);
    }
}

CASE(each_part_has_its_position_and_nothing_else_is_added, STREAMS) {
    const char *types[][2] = {{"push", "pull"}, {"pair", "pair"}};
    for (size_t pattern = 0; pattern < COUNT(types); pattern++) {
        fmq_channel *sender = open_channel(types[pattern][0], "sequence=on stream=adc", "@link");
        fmq_channel *receiver = open_channel(types[pattern][1], "sequence=on", "+link");
        uint64_t adc, stream, epoch, number;
        CHECK_OK(fmq_stream_id("adc", &adc));
        SEND_TEXTS(sender, "");
        SEND_TEXTS(sender, "head", "", "body");
        for (int part = 0; part < 4; part++) {
            fmq_message *message = receive_message(receiver);
            CHECK_OK(fmq_message_position(message, &stream, &epoch, &number));
            CHECK(stream == adc && epoch > 0 && number == (part > 0));
            CHECK_EQ(fmq_message_size(message), part % 2 * 4);
            CHECK_EQ(fmq_message_has_more(message), part == 1 || part == 2);
            CHECK_EQ(fmq_channel_receive(open_channel("pull", "", NULL), message, 0), FMQ_TIMEOUT);
            CHECK_ERROR(fmq_message_position(message, NULL, NULL, NULL), FMQ_ERROR_NOT_FOUND, "not sequenced");
            fmq_message_free(message);
        }
        CHECK_ERROR(fmq_channel_set(sender, "sequence", "off"), FMQ_ERROR_STATE, "before the channel binds");
        close_all();
    }
}

CASE(a_mismatch_is_named_and_delivers_nothing, STREAMS) {
    log_capture();
    const char *addresses[] = {test_address("link"), "inproc://link"};
    for (int turn = 0; turn < 4; turn++) {
        fmq_channel *push = open_channel("push", turn % 2 ? "sequence=on linger=0" : "linger=0", NULL);
        fmq_channel *pull = open_channel("pull", turn % 2 ? "" : "sequence=on", NULL);
        size_t before = log_count("give both the channel property sequence=on");
        CHECK_OK(fmq_channel_bind(pull, addresses[turn / 2]));
        CHECK_OK(fmq_channel_connect(push, addresses[turn / 2]));
        send_numbered(push, 1);
        CHECK_EVENTUALLY(log_count("give both the channel property sequence=on") > before);
        expect_silence(pull);
        CHECK_EQ(fmq_channel_peer_count(pull), 0);
        close_all();
    }
}

CASE(what_cannot_be_sequenced_is_refused, STREAMS) {
    const char *refused[][3] = {
        {"req", "sequence=on", "cannot be sequenced"},
        {"pull", "recording=tape", "only a sub"},
        {"sub", "replayFrom=start", "needs a recording"},
        {"pub", "stream=adc", "add sequence=on"},
    };
    for (size_t at = 0; at < COUNT(refused); at++)
        CHECK_ERROR(fmq_channel_bind(open_channel(refused[at][0], refused[at][1], NULL), test_address("x")),
                    FMQ_ERROR_CONFIG, refused[at][2]);
    CHECK_ERROR(fmq_channel_set(channels[2], "replayFrom", "then"), FMQ_ERROR_CONFIG, "STREAM:EPOCH:NUMBER");
    fmq_channel *push = open_channel("push", "sequence=on", "+a");
    CHECK_ERROR(fmq_channel_connect(push, test_address("b")), FMQ_ERROR_CONFIG, "a sequenced push has one receiver");
    close_all();
}

CASE(a_second_worker_of_a_sequenced_push_waits_for_the_first_to_leave, STREAMS) {
    log_capture();
    fmq_channel *push = open_channel("push", "sequence=on", "@link");
    fmq_channel *first = open_channel("pull", "sequence=on", "+link");
    await_peers(push, 1);
    fmq_channel *second = open_channel("pull", "sequence=on", "+link");
    CHECK_EVENTUALLY(log_count("a sequenced push has one receiver") > 0);
    for (uint64_t number = 0; number < 20; number++)
        send_numbered(push, number);
    expect_numbers(first, 0, 20);
    CHECK_OK(fmq_channel_close(first));
    await_notice(push, FMQ_NOTICE_LEFT);
    await_notice(push, FMQ_NOTICE_JOINED);
    // zeromq may still give a message to the link that has just ended.
    uint64_t number = 20;
    for (uint64_t sent = number; send_numbered(push, sent), !receive_numbered(second, 200, &number);)
        CHECK(++sent < 40);
    close_all();
}

CASE(ids_are_shared_among_workers_and_repeats_are_handed_on, STREAMS) {
    fmq_channel *push = open_channel("push", "sequence=ids", "@link");
    fmq_channel *workers[] = {open_channel("pull", "sequence=ids", "+link"),
                              open_channel("pull", "sequence=ids", "+link")};
    await_peers(push, 2);
    for (int turn = 0; turn < 4; turn++)
        send_kept(push, EPOCH, 9);
    for (int got = 0, turn = 0; got < 4; turn++) {
        fmq_message *message = empty_message();
        uint64_t number = 0;
        CHECK(turn < 1000);
        if (fmq_channel_receive(workers[turn % 2], message, 10) == FMQ_OK) {
            CHECK_OK(fmq_message_position(message, NULL, NULL, &number));
            CHECK_EQ(number, 9);
            got++;
        }
        fmq_message_free(message);
    }
    close_all();
}

CASE(two_paths_fill_each_others_gaps, STREAMS) {
    fmq_channel *paths[] = {open_channel("pub", "sequence=keep heartbeatMs=0", "@a"),
                            open_channel("pub", "sequence=keep heartbeatMs=0", "@b")};
    fmq_channel *sub = open_channel("sub", "sequence=on gapTimeoutMs=60000", "+a");
    CHECK_OK(fmq_channel_connect(sub, test_address("b")));
    begin(paths[0], sub);
    begin(paths[1], sub);
    // The first path is far ahead, and neither has message 300.
    for (int path = 0; path < 2; path++) {
        for (uint64_t number = 1; number < 400; number++)
            if (number != 300 && number % 10 != 3 + (uint64_t)path)
                send_kept(paths[path], EPOCH, number);
        if (path == 0) {
            expect_numbers(sub, 1, 3);
            expect_silence(sub);
        }
    }
    expect_numbers(sub, 3, 300);
    expect_numbers(sub, 301, 400);
    struct notice gap = await_notice(sub, FMQ_NOTICE_GAP);
    CHECK(gap.number == 300 && gap.count == 1 && figure(sub, "gaps") == 1 && figure(sub, "repeats") > 200);
    close_all();
}

CASE(a_path_that_hangs_is_waited_for_once_and_an_event_loop_is_woken, STREAMS) {
    log_capture();
    fmq_channel *alive = open_channel("pub", "sequence=keep heartbeatMs=0", "@a");
    fmq_channel *hung = open_channel("pub", "sequence=keep heartbeatMs=0", "@b");
    fmq_channel *sub = open_channel("sub", "sequence=on gapTimeoutMs=200", "+a");
    CHECK_OK(fmq_channel_connect(sub, test_address("b")));
    begin(alive, sub);
    begin(hung, sub);
    int64_t start = test_now_ms();
    for (uint64_t number = 2; number <= 400; number += 2)
        send_kept(alive, EPOCH, number);
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(fmq_channel_descriptor(sub, &watched.fd));
    for (uint64_t expected = 2, number; expected <= 400; expected += 2) {
        while (!receive_numbered(sub, 0, &number))
            CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
        CHECK_EQ(number, expected);
    }
    CHECK(test_now_ms() - start >= 200 && test_now_ms() - start < PATIENCE_MS);
    CHECK_EQ(figure(sub, "lost"), 200);
    close_all();
    CHECK_EQ(log_count("a gap: 1 messages from position"), 1);
    CHECK_EQ(log_count("closes with 200 messages lost in 200 gaps"), 1);
}

CASE(a_gap_at_the_tail_of_a_quiet_stream_is_found, STREAMS) {
    enum { SENT = 20000 };
    fmq_channel *pub = open_channel("pub", "sequence=keep sndBufSize=4 sndKernelSize=8KiB", "@link");
    fmq_channel *sub = open_channel("sub", "sequence=on rcvBufSize=4", "+link");
    begin(pub, sub);
    for (uint64_t number = 1; number < SENT; number++)
        send_kept(pub, EPOCH, number);
    uint64_t received = 1, number;
    CHECK_EVENTUALLY((received += receive_numbered(sub, 0, &number)) + figure(sub, "lost") == SENT);
    CHECK(figure(sub, "lost") > 0);
    close_all();
}

static void publish_five(void *name) {
    fmq_channel *push = open_channel("push", test_format("sequence=on linger=10000 stream=%s", (char *)name), "+link");
    for (uint64_t number = 0; number < 5; number++)
        send_numbered(push, number);
    await_peers(push, 1);
    close_all();
}

CASE(a_restart_is_no_repeat_and_streams_are_kept_apart, STREAMS) {
    fmq_transport *own = test_transport();
    fmq_channel *pull = channel_with(own, "pull", "sequence=on gapTimeoutMs=60000", "@link");
    char *names[] = {"adc", "tdc", "adc", "adc"};
    for (size_t run = 0; run < COUNT(names); run++) {
        child_join(child_start(publish_five, names[run]));
        expect_numbers(pull, 0, 5);
    }
    uint64_t adc;
    CHECK_OK(fmq_stream_id("adc", &adc));
    CHECK_EQ(await_notice(pull, FMQ_NOTICE_RESTART).stream, adc);
    CHECK(figure(pull, "restarts") == 2 && figure(pull, "gaps") == 0 && figure(pull, "repeats") == 0);
    CHECK_ERROR(fmq_channel_figure(pull, "gap", &adc), FMQ_ERROR_NOT_FOUND, "gaps");
    fmq_channel_free(pull);
    fmq_transport_free(own);
}
