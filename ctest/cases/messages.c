// Messages: sizes, alignment, the caller's own buffers, sharing, and lifetimes.

#include "channels.h"

#include <pthread.h>
#include <stdatomic.h>

static bool is_aligned(const fmq_message *message, size_t alignment) {
    return (uintptr_t)fmq_message_data(message) % alignment == 0;
}

static fmq_message *share_of(const fmq_message *source) {
    fmq_message *copy = empty_message();
    CHECK_OK(fmq_message_share(copy, source));
    return copy;
}

CASE(every_size_arrives_intact, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    for (size_t size = 0; size <= 300; size++)
        pattern_send(link.connected, size, size);
    for (size_t size = 0; size <= 300; size++)
        pattern_expect(link.bound, size, size);
    for (size_t power = 512; power <= 4 * MIB; power *= 2) {
        for (size_t size = power - 1; size <= power + 1; size++) {
            pattern_send(link.connected, size, size);
            pattern_expect(link.bound, size, size);
        }
    }
    link_close(link);
}

CASE(a_channel_allocates_what_it_can_send, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *message = empty_message();
    CHECK_OK(fmq_channel_allocate(link.connected, message, 5000, FMQ_WAIT_DEFAULT));
    size_t size;
    void *data = fmq_message_view(message, &size);
    pattern_fill(data, size, 1);
    CHECK_OK(fmq_channel_send(link.connected, message, PATIENCE_MS));
    pattern_expect(link.bound, 5000, 1);
    CHECK(!fmq_message_view(message, &size) && size == 0);
    fmq_message_free(message);
    link_close(link);
}

CASE(the_contents_of_a_handle_follow_each_change, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *parts[] = {empty_message(), empty_message()};
    const fmq_contents *contents = fmq_message_contents(parts[0]);
    CHECK(contents->size == 0 && !contents->has_more && !fmq_message_contents(NULL));
    CHECK_OK(fmq_channel_allocate(link.connected, parts[0], 5000, FMQ_WAIT_DEFAULT));
    CHECK(contents->size == 5000 && contents->data == fmq_message_data(parts[0]));
    CHECK_OK(fmq_message_shrink(parts[0], 4000));
    CHECK(contents->size == 4000);
    CHECK_OK(fmq_channel_send_parts(link.connected, parts, 2, PATIENCE_MS));
    CHECK(contents->size == 0);
    CHECK_OK(fmq_channel_receive(link.bound, parts[0], PATIENCE_MS));
    CHECK(contents->size == 4000 && contents->data == fmq_message_data(parts[0]) && contents->has_more);
    CHECK_OK(fmq_channel_receive(link.bound, parts[0], PATIENCE_MS));
    CHECK(contents->size == 0 && !contents->has_more);
    fmq_message_free(parts[0]);
    fmq_message_free(parts[1]);
    link_close(link);
}

CASE(a_message_over_2_gb_arrives, ZEROMQ_ONLY, .timeout_s = 120, .labels = "slow") {
    const size_t size = 2 * (size_t)1024 * MIB + 4097, step = 64 * MIB;
    struct link link = link_open("pull", "push");
    fmq_message *message;
    CHECK_OK(fmq_message_new(link.transport, size, &message));
    for (size_t offset = 0; offset < size; offset += step)
        pattern_fill((char *)fmq_message_data(message) + offset, 4097, offset);
    CHECK_OK(fmq_channel_send(link.connected, message, PATIENCE_MS));

    CHECK_OK(fmq_channel_receive(link.bound, message, FMQ_WAIT_FOREVER));
    CHECK_EQ(fmq_message_size(message), size);
    for (size_t offset = 0; offset < size; offset += step)
        CHECK(pattern_matches((char *)fmq_message_data(message) + offset, 4097, offset));
    fmq_message_free(message);
    link_close(link);
}

CASE(a_send_empties_the_message, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_message *message;
    CHECK_OK(fmq_message_new_from(link.transport, "hello", 5, &message));
    CHECK_OK(fmq_channel_send(link.connected, message, PATIENCE_MS));
    CHECK(fmq_message_size(message) == 0 && fmq_message_data(message) == NULL);
    EXPECT_TEXTS(link.bound, "hello");
    fmq_message_free(message);
    link_close(link);
}

CASE(alignment_holds_at_both_ends, EACH_TRANSPORT, .labels = "faults") {
    struct link link = link_open("pull", "push");
    fmq_message *message = empty_message();
    for (size_t alignment = 1; alignment <= 2 * MIB; alignment *= 2) {
        for (size_t size = 10; size <= 100000; size *= 100) {
            CHECK_OK(fmq_message_allocate(message, link.transport, size, alignment, PATIENCE_MS));
            CHECK(is_aligned(message, alignment));
            pattern_fill(fmq_message_data(message), size, alignment);
            CHECK_OK(fmq_channel_send(link.connected, message, PATIENCE_MS));
            pattern_send(link.connected, size, alignment);

            // The first was aligned by its sender, and the second was not.
            CHECK_OK(fmq_message_allocate(message, link.transport, 0, alignment, PATIENCE_MS));
            for (int i = 0; i < 2; i++) {
                CHECK_OK(fmq_channel_receive(link.bound, message, PATIENCE_MS));
                CHECK(is_aligned(message, alignment));
                CHECK_PATTERN(message, size, alignment);
            }
        }
    }
    fmq_message_free(message);
    link_close(link);
}

static void free_and_count(void *data, void *counter) {
    free(data);
    ++*(atomic_int *)counter;
}

CASE(a_wrapped_buffer_is_freed_once_after_its_last_use, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    atomic_int freed = 0;
    void *buffer = malloc(MIB);
    pattern_fill(buffer, MIB, 1);
    fmq_message *message = empty_message();
    CHECK_OK(fmq_message_wrap(message, link.transport, buffer, MIB, free_and_count, &freed));
    // shmem copies the buffer, and zeromq sends the buffer itself.
    CHECK_EQ(freed, test_on_shmem());
    CHECK(test_on_shmem() || fmq_message_data(message) == buffer);

    fmq_message *copy = share_of(message);
    send_and_free(link.connected, message);
    pattern_expect(link.bound, MIB, 1);
    CHECK_PATTERN(copy, MIB, 1);
    CHECK_EQ(freed, test_on_shmem());
    fmq_message_free(copy);
    CHECK_EVENTUALLY(freed == 1);
    link_close(link);
    CHECK_EQ(freed, 1);
}

CASE(a_wrapped_buffer_is_freed_even_if_empty_or_unsent, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    atomic_int freed = 0;
    fmq_message *message = empty_message();
    CHECK_OK(fmq_message_wrap(message, transport, calloc(1, 8), 0, free_and_count, &freed));
    CHECK_OK(fmq_message_wrap(message, transport, calloc(1, 8), 8, free_and_count, &freed));
    CHECK_OK(fmq_message_clear(message));
    CHECK_EQ(freed, 2);
    fmq_message_free(message);
    fmq_transport_free(transport);
}

CASE(a_static_buffer_can_be_sent_again_and_again, EACH_TRANSPORT) {
    static const char text[] = "read-only, and never freed, however often it is sent";
    struct link link = link_open("pull", "push");
    fmq_message *message = empty_message();
    for (int i = 0; i < 3; i++) {
        CHECK_OK(fmq_message_wrap(message, link.transport, (void *)text, strlen(text), NULL, NULL));
        CHECK_OK(fmq_channel_send(link.connected, message, PATIENCE_MS));
        EXPECT_TEXTS(link.bound, text);
    }
    fmq_message_free(message);
    link_close(link);
}

CASE(a_shrunk_message_arrives_shrunk, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    const size_t sizes[] = {MIB, 100000, 10, 0};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        fmq_message *message = pattern_message(link.transport, MIB, i);
        CHECK_OK(fmq_message_shrink(message, sizes[i]));
        CHECK_ERROR(fmq_message_shrink(message, sizes[i] + 1), FMQ_ERROR_INVALID, "cannot shrink");
        send_and_free(link.connected, message);
        pattern_expect(link.bound, sizes[i], i);
    }
    link_close(link);
}

CASE(shrinking_leaves_a_share_intact, EACH_TRANSPORT, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_message *original = pattern_message(transport, 1000000, 1), *copy = share_of(original), *later[8];
    CHECK_OK(fmq_message_shrink(original, 1000));
    for (size_t i = 0; i < COUNT(later); i++)
        later[i] = pattern_message(transport, 500000, 2);
    CHECK_PATTERN(copy, 1000000, 1);
    CHECK_PATTERN(original, 1000, 1);
    for (size_t i = 0; i < COUNT(later); i++)
        fmq_message_free(later[i]);
    fmq_message_free(copy);
    fmq_message_free(original);
    fmq_transport_free(transport);
}

CASE(shares_are_counted_exactly, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    for (size_t size = 1; size <= MIB; size *= 32) {
        pattern_send(link.connected, size, 1);
        fmq_message *sources[] = {pattern_message(link.transport, size, 1), receive_message(link.bound)};
        for (size_t i = 0; i < COUNT(sources); i++) {
            CHECK_EQ(fmq_message_reference_count(sources[i]), 1);
            fmq_message *first = share_of(sources[i]), *second = share_of(first);
            CHECK(fmq_message_data(second) == fmq_message_data(sources[i]));
            CHECK_EQ(fmq_message_reference_count(sources[i]), 3);
            fmq_message_free(sources[i]);
            CHECK_EQ(fmq_message_reference_count(second), 2);

            send_and_free(link.connected, first);
            pattern_expect(link.bound, size, 1);
            CHECK_EVENTUALLY(fmq_message_reference_count(second) == 1);
            CHECK_PATTERN(second, size, 1);
            fmq_message_free(second);
        }
    }
    link_close(link);
}

CASE(a_receiver_in_the_same_process_knows_that_it_shares, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 10), *out = channel_with_queues(transport, "push", 10);
    CHECK_OK(fmq_channel_bind(in, "inproc://data"));
    CHECK_OK(fmq_channel_connect(out, "inproc://data"));
    fmq_message *kept = pattern_message(transport, 1000, 1);
    send_and_free(out, share_of(kept));
    fmq_message *received = receive_message(in);
    CHECK(fmq_message_data(received) == fmq_message_data(kept));
    CHECK_EQ(fmq_message_reference_count(received), 2);
    fmq_message_free(kept);
    CHECK_EQ(fmq_message_reference_count(received), 1);
    fmq_message_free(received);
    link_close((struct link){transport, in, out});
}

static void *share_repeatedly(void *source) {
    for (int i = 0; i < 20000; i++)
        fmq_message_free(share_of(source));
    return NULL;
}

CASE(several_threads_share_one_source, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_message *source = pattern_message(transport, 1000, 1);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, share_repeatedly, source), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    CHECK_EQ(fmq_message_reference_count(source), 1);
    CHECK_PATTERN(source, 1000, 1);
    fmq_message_free(source);
    fmq_transport_free(transport);
}

CASE(make_writable_copies_only_shared_bytes, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_message *original = pattern_message(transport, 5000, 1), *copy = share_of(original);
    void *bytes = fmq_message_data(original);
    CHECK_OK(fmq_message_make_writable(copy, transport));
    CHECK_PATTERN(copy, 5000, 1);
    pattern_fill(fmq_message_data(copy), 5000, 2);
    CHECK_OK(fmq_message_make_writable(original, transport));
    CHECK(fmq_message_data(original) == bytes);
    CHECK_PATTERN(original, 5000, 1);
    fmq_message_free(copy);
    fmq_message_free(original);
    fmq_transport_free(transport);
}

CASE(a_receive_and_a_move_release_what_the_message_held, EACH_TRANSPORT, .labels = "faults") {
    struct link link = link_open("pull", "push");
    fmq_message *witness = pattern_message(link.transport, 5000, 1);
    fmq_message *received = share_of(witness), *moved = share_of(witness);
    pattern_send(link.connected, 700, 2);
    CHECK_OK(fmq_channel_receive(link.bound, received, PATIENCE_MS));
    CHECK_EQ(fmq_message_reference_count(witness), 2);
    CHECK_OK(fmq_message_move(moved, received));
    CHECK_EQ(fmq_message_reference_count(witness), 1);
    CHECK_PATTERN(moved, 700, 2);
    CHECK_EQ(fmq_message_size(received), 0);
    fmq_message_free(moved);
    fmq_message_free(received);
    fmq_message_free(witness);
    link_close(link);
}

CASE(any_order_of_destruction_is_safe, EACH_TRANSPORT, .labels = "faults") {
    enum { TRANSPORT, SENDER, RECEIVER, MESSAGE, HANDLES };
    for (int order = 0; order < 4 * 3 * 2; order++) {
        struct link link = link_open("pull", "push");
        pattern_send(link.connected, 5000, order);
        fmq_message *message = receive_message(link.bound);
        int left[] = {TRANSPORT, SENDER, RECEIVER, MESSAGE};
        for (int count = HANDLES, digits = order; count > 0; digits /= count--) {
            int next = left[digits % count];
            left[digits % count] = left[count - 1];
            if (next == TRANSPORT)
                fmq_transport_free(link.transport);
            else if (next != MESSAGE)
                fmq_channel_free(next == SENDER ? link.connected : link.bound);
            else
                CHECK_PATTERN(message, 5000, order), fmq_message_free(message);
        }
    }
}

static struct link open_at_exit;
static fmq_message *held_at_exit;

static void free_during_exit(void) {
    link_close(open_at_exit);
    CHECK_PATTERN(held_at_exit, 5000, 1);
    fmq_message_free(held_at_exit);
}

CASE(handles_can_be_freed_during_exit, EACH_TRANSPORT, .labels = "faults") {
    CHECK_EQ(atexit(free_during_exit), 0);
    open_at_exit = link_open("pull", "push");
    pattern_send(open_at_exit.connected, 5000, 1);
    held_at_exit = receive_message(open_at_exit.bound);
}
