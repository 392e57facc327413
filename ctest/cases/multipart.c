// Multipart messages, and the calls that move many messages at once.

#include "channels.h"

#include <stdlib.h>

static void make_patterns(const fmq_transport *transport, fmq_message **messages, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        messages[i] = pattern_message(transport, size, i);
}

static void free_all(fmq_message **messages, size_t count) {
    for (size_t i = 0; i < count; i++)
        fmq_message_free(messages[i]);
}

static fmq_parts *receive_parts(fmq_channel *channel, size_t count) {
    fmq_parts *parts;
    CHECK_OK(fmq_parts_new(&parts));
    CHECK_OK(fmq_channel_receive_parts(channel, parts, PATIENCE_MS));
    CHECK_EQ(fmq_parts_count(parts), count);
    return parts;
}

CASE(empty_parts_keep_their_places, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    SEND_TEXTS(link.connected, "", "a", "", "", "b", "");
    SEND_TEXTS(link.connected, "", "");
    EXPECT_TEXTS(link.bound, "", "a", "", "", "b", "");
    EXPECT_TEXTS(link.bound, "", "");
    link_close(link);
}

CASE(ten_thousand_parts_are_one_message, EACH_TRANSPORT) {
    static fmq_message *sent[10000];
    struct link link = link_open("pull", "push");
    make_patterns(link.transport, sent, COUNT(sent), 300);
    CHECK_OK(fmq_channel_send_parts(link.connected, sent, COUNT(sent), PATIENCE_MS));
    fmq_parts *parts = receive_parts(link.bound, COUNT(sent));
    for (size_t i = 0; i < COUNT(sent); i++) {
        CHECK_EQ(fmq_message_size(sent[i]), 0);
        CHECK_PATTERN(fmq_parts_messages(parts)[i], 300, i);
    }
    fmq_parts_free(parts);
    free_all(sent, COUNT(sent));
    link_close(link);
}

CASE(single_and_multipart_calls_mix, EACH_TRANSPORT, .labels = "faults") {
    struct link link = link_open("pull", "push");
    pattern_send(link.connected, 100, 1);
    SEND_TEXTS(link.connected, "head", "two", "more");
    SEND_TEXTS(link.connected, "next");

    fmq_parts *parts = receive_parts(link.bound, 1);
    CHECK_PATTERN(fmq_parts_messages(parts)[0], 100, 1);
    fmq_message *head = receive_message(link.bound);
    CHECK(fmq_message_has_more(head));
    CHECK_OK(fmq_channel_receive_parts(link.bound, parts, 0));
    CHECK_EQ(fmq_parts_count(parts), 2);
    EXPECT_TEXTS(link.bound, "next");
    fmq_message_free(head);
    fmq_parts_free(parts);
    link_close(link);
}

CASE(received_parts_can_be_sent_on, EACH_TRANSPORT) {
    struct link link = link_open("pair", "pair");
    SEND_TEXTS(link.connected, "there", "", "and back, in a part that is too long to count as a tiny one");
    fmq_parts *parts = receive_parts(link.bound, 3);
    CHECK_OK(fmq_channel_send_parts(link.bound, fmq_parts_messages(parts), 3, PATIENCE_MS));
    EXPECT_TEXTS(link.connected, "there", "", "and back, in a part that is too long to count as a tiny one");
    fmq_parts_free(parts);
    link_close(link);
}

CASE(parts_from_two_senders_never_interleave, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_channel *other = test_connect(link.transport, "push", "link");
    for (int i = 0; i < 200; i++) {
        SEND_TEXTS(link.connected, "a", "a", "a");
        SEND_TEXTS(other, "bb", "bb", "bb");
    }
    for (int i = 0; i < 400; i++) {
        fmq_message *head = receive_message(link.bound);
        const char *text = fmq_message_size(head) == 1 ? "a" : "bb";
        EXPECT_TEXTS(link.bound, text, text);
        fmq_message_free(head);
    }
    fmq_channel_free(other);
    link_close(link);
}

CASE(a_failed_send_leaves_every_part, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *out = test_bind(transport, "push", "data");
    fmq_message *sent[3], *shared = empty_message();
    make_patterns(transport, sent, COUNT(sent), 5000);
    CHECK_OK(fmq_message_share(shared, sent[1]));
    CHECK_EQ(fmq_channel_send_parts(out, sent, COUNT(sent), 20), FMQ_TIMEOUT);
    for (size_t i = 0; i < COUNT(sent); i++) {
        CHECK_PATTERN(sent[i], 5000, i);
        CHECK_EQ(fmq_message_reference_count(sent[i]), i == 1 ? 2 : 1);
    }

    fmq_channel *in = test_connect(transport, "pull", "data");
    CHECK_OK(fmq_channel_send_parts(out, sent, COUNT(sent), PATIENCE_MS));
    for (size_t i = 0; i < COUNT(sent); i++)
        pattern_expect(in, 5000, i);
    expect_silence(in);
    fmq_message_free(shared);
    free_all(sent, COUNT(sent));
    link_close((struct link){transport, out, in});
}

CASE(a_bad_list_of_parts_sends_nothing, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *part = pattern_message(link.transport, 100, 1);
    fmq_message *with_null[] = {part, NULL}, *twice[] = {part, part};
    CHECK_ERROR(fmq_channel_send_parts(link.connected, with_null, 2, 0), FMQ_ERROR_INVALID, "part 1");
    CHECK_ERROR(fmq_channel_send_parts(link.connected, twice, 2, 0), FMQ_ERROR_INVALID, "same message");
    CHECK_ERROR(fmq_channel_send_parts(link.connected, twice, 0, 0), FMQ_ERROR_LIMIT, "parts");
    CHECK_PATTERN(part, 100, 1);
    expect_silence(link.bound);
    fmq_message_free(part);
    link_close(link);
}

CASE(batches_are_separate_messages_in_order, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *batch[100];
    size_t count;
    make_patterns(link.transport, batch, COUNT(batch), 200);
    CHECK_OK(fmq_channel_send_many(link.connected, batch, COUNT(batch), PATIENCE_MS, &count));
    CHECK_EQ(count, COUNT(batch));

    for (size_t next = 0; next < COUNT(batch);) {
        CHECK_OK(fmq_channel_receive_many(link.bound, batch, 32, PATIENCE_MS, &count));
        CHECK(count >= 1 && count <= 32);
        for (size_t i = 0; i < count; i++, next++) {
            CHECK_PATTERN(batch[i], 200, next);
            CHECK(!fmq_message_has_more(batch[i]));
        }
    }
    CHECK_EQ(fmq_channel_receive_many(link.bound, batch, 32, 0, &count), FMQ_TIMEOUT);
    free_all(batch, COUNT(batch));
    link_close(link);
}

CASE(a_batch_stops_at_a_full_queue, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *out = channel_with_queues(transport, "push", 4);
    CHECK_OK(fmq_channel_connect(out, test_address("data")));
    fmq_message *batch[10];
    size_t count;
    make_patterns(transport, batch, COUNT(batch), 200);
    CHECK_OK(fmq_channel_send_many(out, batch, COUNT(batch), PATIENCE_MS, &count));
    CHECK_EQ(count, 4);

    fmq_channel *in = test_bind(transport, "pull", "data");
    for (size_t i = 0; i < COUNT(batch); i++)
        i < count ? pattern_expect(in, 200, i) : CHECK_PATTERN(batch[i], 200, i);
    free_all(batch, COUNT(batch));
    link_close((struct link){transport, in, out});
}

CASE(copies_are_ordinary_messages_at_any_size, EACH_TRANSPORT) {
    enum { MESSAGES = 50, LARGEST = 5000 };
    static char sent[MESSAGES * LARGEST], received[MESSAGES * LARGEST];
    const size_t sizes[] = {1, 7, 64, 128, 129, 1024, 1025, LARGEST};
    struct link link = link_open("pull", "push");
    for (size_t i = 0, count; i < COUNT(sizes); i++) {
        const size_t size = sizes[i];
        for (size_t number = 0; number < MESSAGES; number++)
            pattern_fill(sent + number * size, size, number);
        pattern_send(link.connected, size, 0);
        CHECK_OK(fmq_channel_send_copies(link.connected, sent + size, size, MESSAGES - 1, PATIENCE_MS, &count));
        CHECK_EQ(count, MESSAGES - 1);

        for (size_t done = 0; done < MESSAGES - 1; done += count)
            CHECK_OK(fmq_channel_receive_copies(link.bound, received + done * size, size, MESSAGES - 1 - done,
                                                PATIENCE_MS, &count));
        CHECK(memcmp(received, sent, (MESSAGES - 1) * size) == 0);
        pattern_expect(link.bound, size, MESSAGES - 1);
    }
    uint64_t total;
    CHECK_OK(fmq_channel_counter(link.bound, FMQ_COUNTER_MESSAGES_RECEIVED, &total));
    CHECK_EQ(total, COUNT(sizes) * MESSAGES);
    link_close(link);
}

CASE(a_message_that_does_not_fit_a_batch_of_copies_stays, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    SEND_TEXTS(link.connected, "good");
    SEND_TEXTS(link.connected, "longer");
    SEND_TEXTS(link.connected, "head", "body");
    char buffer[3][4];
    size_t count;
    CHECK_OK(fmq_channel_receive_copies(link.bound, buffer, 4, 3, PATIENCE_MS, &count));
    CHECK(count == 1 && memcmp(buffer, "good", 4) == 0);
    CHECK_ERROR(fmq_channel_receive_copies(link.bound, buffer, 4, 3, PATIENCE_MS, &count), FMQ_ERROR_INVALID,
                "has 6 bytes");
    EXPECT_TEXTS(link.bound, "longer");
    CHECK_ERROR(fmq_channel_receive_copies(link.bound, buffer, 4, 3, PATIENCE_MS, &count), FMQ_ERROR_INVALID,
                "several parts");
    EXPECT_TEXTS(link.bound, "head", "body");
    CHECK_ERROR(fmq_channel_send_copies(link.connected, buffer, 0, 3, 0, &count), FMQ_ERROR_INVALID, "0 bytes");
    CHECK_ERROR(fmq_channel_send_copies(link.connected, buffer, SIZE_MAX, 3, 0, &count), FMQ_ERROR_INVALID,
                "cannot hold");
    link_close(link);
}

// Queues of 300 messages are filled and emptied by random amounts, so batches end anywhere in a ring's chunks.
CASE(random_batches_of_copies_keep_their_order_and_the_queue_limit, SHMEM_ONLY) {
    enum { QUEUE = 150, MOST = 400, LARGEST = 1024 };
    static char bytes[MOST * LARGEST];
    unsigned seed = 1;
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", QUEUE),
                *out = channel_with_queues(transport, "push", QUEUE);
    CHECK_OK(fmq_channel_bind(in, test_address("data")));
    CHECK_OK(fmq_channel_connect(out, test_address("data")));
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    for (size_t round = 0, sent = 0, received = 0, count; round < 100; round++) {
        const size_t size = 1 + rand_r(&seed) % (round % 2 ? LARGEST : 80);
        for (int step = 0; step < 10 || received < sent; step++) {
            size_t wanted = 1 + rand_r(&seed) % MOST, room = 2 * QUEUE - (sent - received);
            if (step < 10 && room > 0) {
                for (size_t i = 0; i < wanted; i++)
                    pattern_fill(bytes + i * size, size, sent + i);
                CHECK_OK(fmq_channel_send_copies(out, bytes, size, wanted, PATIENCE_MS, &count));
                CHECK_EQ(count, wanted < room ? wanted : room);
                sent += count;
            }
            pattern_expect(in, size, received++);
            wanted = 1 + rand_r(&seed) % MOST;
            if (received == sent)
                continue;
            CHECK_OK(fmq_channel_receive_copies(in, bytes, size, wanted, PATIENCE_MS, &count));
            CHECK_EQ(count, wanted < sent - received ? wanted : sent - received);
            for (size_t i = 0; i < count; i++)
                CHECK(pattern_matches(bytes + i * size, size, received++));
        }
    }
    size_t count;
    CHECK_EQ(fmq_channel_receive_copies(in, bytes, 8, MOST, 10, &count), FMQ_TIMEOUT);
    link_close((struct link){transport, in, out});
}

CASE(peers_take_turns_within_a_batch_of_copies, SHMEM_ONLY) {
    fmq_transport *transport = test_transport();
    fmq_channel *spread = test_bind(transport, "push", "spread"), *gather = test_bind(transport, "pull", "gather");
    fmq_channel *ins[2], *outs[2];
    for (size_t i = 0; i < 2; i++) {
        ins[i] = test_connect(transport, "pull", "spread");
        outs[i] = test_connect(transport, "push", "gather");
        CHECK_EVENTUALLY(fmq_channel_peer_count(spread) == i + 1 && fmq_channel_peer_count(gather) == i + 1);
    }
    char letters[7] = "";
    size_t count;
    CHECK_OK(fmq_channel_send_copies(spread, "abcdef", 1, 6, PATIENCE_MS, &count));
    for (size_t i = 0; i < 2; i++) {
        CHECK_OK(fmq_channel_receive_copies(ins[i], letters, 1, 6, PATIENCE_MS, &count));
        CHECK_TEXT(letters, i ? "bdf" : "ace");
        CHECK_OK(fmq_channel_send_copies(outs[i], letters, 1, count, PATIENCE_MS, &count));
    }
    CHECK_OK(fmq_channel_receive_copies(gather, letters, 1, 6, PATIENCE_MS, &count));
    CHECK_TEXT(letters, "abcdef");
    for (size_t i = 0; i < 2; i++) {
        fmq_channel_free(ins[i]);
        fmq_channel_free(outs[i]);
    }
    link_close((struct link){transport, gather, spread});
}
