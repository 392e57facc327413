// shmem: what happens when a segment fills up.

#include "sessions.h"

#include <pthread.h>
#include <sys/mount.h>

CASE(the_smallest_segment_carries_a_stream, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("shm-segment-size", "16KiB");
    fmq_channel *output = test_bind(transport, "push", "data"), *input = test_connect(transport, "pull", "data");
    for (size_t size = 1; size <= 8 * KIB; size += 37) {
        pattern_send(output, size, size);
        pattern_expect(input, size, size);
    }
    CHECK_OK(try_allocation(transport, 16 * KIB, 0));
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(what_can_never_fit_fails_at_once, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    CHECK_ERROR(try_allocation(transport, MIB + 1, FMQ_WAIT_FOREVER), FMQ_ERROR_NO_MEMORY, "--shm-segment-size");
    fmq_transport_free(transport);
}

CASE(own_messages_in_the_way_end_the_wait_with_an_error, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB", "id", "hoarder");
    fmq_message *hoard = pattern_message(transport, MIB - KIB, 1);
    CHECK_ERROR(try_allocation(transport, 2 * KIB, FMQ_WAIT_FOREVER), FMQ_ERROR_NO_MEMORY, "hoarder");
    fmq_message_free(hoard), fmq_transport_free(transport);
}

static void *interrupt_soon(void *transport) {
    CHECK_EVENTUALLY(log_count("has no room") > 0);
    test_sleep_ms(1400); // Longer than a wait that has no hope.
    CHECK_OK(fmq_transport_interrupt(transport));
    return NULL;
}

CASE(a_wait_for_queued_memory_names_the_queue_and_can_be_ended, SHMEM_ONLY) {
    log_capture();
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *output = test_bind(transport, "push", "frames"), *input = test_connect(transport, "pull", "frames");
    pattern_send(output, MIB, 1);
    CHECK_EQ(try_allocation(transport, KIB, 20), FMQ_TIMEOUT);

    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, interrupt_soon, transport), 0);
    CHECK_EQ(try_allocation(transport, KIB, FMQ_WAIT_FOREVER), FMQ_INTERRUPTED);
    pthread_join(thread, NULL);
    CHECK_EQ(log_count("queue between frames and frames"), 1);
    pattern_expect(input, MIB, 1);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_given_bad_alloc_flag_is_obeyed, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB", "shm-throw-bad-alloc", "true");
    fmq_channel *output = test_bind(transport, "push", "data"), *input = test_connect(transport, "pull", "data");
    pattern_send(output, MIB, 1);
    CHECK_EQ(try_allocation(transport, KIB, FMQ_WAIT_FOREVER), FMQ_ERROR_NO_MEMORY);
    pattern_expect(input, MIB, 1);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

enum { FRAMES = 300, FRAME_SIZE = 256 * KIB };

static void produce_frames(void *unused) {
    (void)unused;
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_connect(transport, "push", "raw");
    for (uint64_t frame = 0; frame < FRAMES; frame++)
        pattern_send(output, FRAME_SIZE, frame);
    fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(a_producer_slows_to_the_pace_of_its_consumer, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *input = test_bind(transport, "pull", "raw");
    pid_t producer = child_start(produce_frames, NULL);
    for (uint64_t frame = 0; frame < FRAMES; frame++, test_sleep_ms(1))
        pattern_expect(input, FRAME_SIZE, frame);
    child_join(producer);
    CHECK_EQ(free_memory(), MIB);
    fmq_channel_free(input), fmq_transport_free(transport);
}

static void process_frames(fmq_transport *transport) {
    fmq_channel *input = test_bind(transport, "pull", "raw");
    log_capture();
    pid_t producer = child_start(produce_frames, NULL);
    CHECK_EVENTUALLY(log_count("has no room") > 0);
    for (uint64_t frame = 0; frame < FRAMES; frame++) {
        fmq_message *raw = receive_message(input), *result = pattern_message(transport, FRAME_SIZE, ~frame);
        CHECK_PATTERN(raw, FRAME_SIZE, frame);
        CHECK_PATTERN(result, FRAME_SIZE, ~frame);
        fmq_message_free(raw), fmq_message_free(result);
        test_sleep_ms(frame < 100 ? 6 : 0); // Time for the producer to take what was freed.
    }
    child_join(producer);
    fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_processor_gets_memory_although_its_input_fills_the_segment, SHMEM_ONLY) {
    process_frames(SHMEM("shm-segment-size", "1MiB"));
}

// Only in a case with .kills, whose namespace has mounts of its own.
static void shrink_dev_shm(void) {
    CHECK_EQ(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=16m"), 0);
}

CASE(a_processor_gets_memory_although_its_input_fills_dev_shm, SHMEM_ONLY, .kills = true) {
    shrink_dev_shm();
    process_frames(test_transport());
}

CASE(a_small_dev_shm_works_while_data_fits_and_then_says_so, SHMEM_ONLY, .kills = true, .labels = "faults") {
    shrink_dev_shm();
    fmq_transport *transport = test_transport();
    fmq_message *held[13];
    for (size_t i = 0; i < COUNT(held); i++)
        held[i] = pattern_message(transport, MIB, i);
    CHECK_ERROR(try_allocation(transport, 2 * MIB, FMQ_WAIT_FOREVER), FMQ_ERROR_NO_MEMORY, "enlarge /dev/shm");
    for (size_t i = 0; i < COUNT(held); i++)
        fmq_message_free(held[i]);
    CHECK_OK(try_allocation(transport, 13 * MIB, 0));
    fmq_transport_free(transport);
}

CASE(stalled_subscribers_of_several_publishers_leave_room_in_a_small_dev_shm, SHMEM_ONLY, .kills = true) {
    shrink_dev_shm();
    fmq_transport *transport = test_transport();
    fmq_channel *outputs[5], *stalled[COUNT(outputs)];
    for (size_t i = 0; i < COUNT(outputs); i++) {
        outputs[i] = test_bind(transport, "pub", test_format("data%zu", i));
        stalled[i] = test_connect(transport, "sub", test_format("data%zu", i));
        CHECK_EVENTUALLY(fmq_channel_peer_count(outputs[i]) == 1);
    }
    for (uint64_t number = 0; number < 500; number++)
        pattern_send(outputs[number % COUNT(outputs)], 64 * KIB, number);
    CHECK_OK(try_allocation(transport, 4 * MIB, 0));
    for (size_t i = 0; i < COUNT(outputs); i++)
        fmq_channel_free(outputs[i]), fmq_channel_free(stalled[i]);
    fmq_transport_free(transport);
}

CASE(an_unlimited_queue_that_fills_dev_shm_pushes_back, SHMEM_ONLY, .kills = true) {
    shrink_dev_shm();
    fmq_transport *transport = test_transport();
    fmq_channel *output = channel_with_queues(transport, "push", 0), *input = test_bind(transport, "pull", "data");
    CHECK_OK(fmq_channel_connect(output, test_address("data")));
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    size_t count = 0;
    fmq_message *message = pattern_message(transport, 128, 0);
    while (fmq_channel_send(output, message, 0) == FMQ_OK) {
        CHECK_OK(fmq_message_allocate(message, transport, 128, 0, 0));
        pattern_fill(fmq_message_data(message), 128, ++count);
    }
    uint32_t events;
    CHECK_OK(fmq_channel_events(output, &events));
    CHECK_EQ(events, 0);
    for (size_t number = 0; number < count; number++)
        pattern_expect(input, 128, number);
    CHECK(count > 100000);
    CHECK_OK(fmq_channel_send(output, message, 0));
    pattern_expect(input, 128, count);
    fmq_message_free(message);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

struct producer {
    size_t size;
    _Atomic bool *is_done;
};

static void produce_until_done(void *argument) {
    struct producer *producer = argument;
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_connect(transport, "push", "mixed");
    fmq_message *message = empty_message();
    while (!*producer->is_done)
        if (fmq_message_allocate(message, transport, producer->size, 0, 500) == FMQ_OK)
            CHECK_OK(fmq_channel_send(output, message, PATIENCE_MS));
    fmq_message_free(message), fmq_channel_free(output), fmq_transport_free(transport);
}

CASE(a_producer_of_large_messages_is_not_starved_by_one_of_small, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("shm-segment-size", "4MiB");
    fmq_channel *input = test_bind(transport, "pull", "mixed");
    _Atomic bool *is_done = child_shared(1);
    pid_t small = child_start(produce_until_done, &(struct producer){64 * KIB, is_done});
    CHECK_EVENTUALLY(free_memory() == 0);
    pid_t large = child_start(produce_until_done, &(struct producer){512 * KIB, is_done});
    for (size_t all = 0, large_ones = 0; large_ones < 5; all++, test_sleep_ms(5)) {
        fmq_message *message = receive_message(input);
        large_ones += fmq_message_size(message) == 512 * KIB;
        fmq_message_free(message);
        CHECK(all < 2000);
    }
    *is_done = true;
    child_join(small), child_join(large);
    fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_tiny_message_is_received_from_a_full_segment, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB");
    fmq_channel *output = test_bind(transport, "push", "data"), *input = test_connect(transport, "pull", "data");
    pattern_send(output, 40, 1);
    pattern_send(output, MIB, 2);
    pattern_expect(input, 40, 1);
    pattern_expect(input, MIB, 2);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_stalled_subscriber_cannot_pin_the_segment, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("shm-segment-size", "4MiB");
    fmq_channel *output = test_bind(transport, "pub", "data"), *stalled = test_connect(transport, "sub", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(output) == 1);
    for (uint64_t number = 0; number < 500; number++)
        pattern_send(output, 64 * KIB, number);
    CHECK_EQ(free_memory(), 3 * MIB);
    pattern_expect(stalled, 64 * KIB, 0);
    fmq_channel_free(output), fmq_channel_free(stalled), fmq_transport_free(transport);
}

CASE(a_message_crosses_from_one_segment_to_a_member_of_another_in_place, SHMEM_ONLY) {
    fmq_transport *first = SHMEM("shm-segment-size", "1MiB");
    fmq_transport *second = SHMEM("shm-segment-size", "16KiB", "shm-segment-id", "7");
    fmq_channel *output = test_bind(first, "push", "data"), *input = test_connect(second, "pull", "data");
    pattern_send(output, 512 * KIB, 1);
    fmq_message *message = receive_message(input);
    CHECK_PATTERN(message, 512 * KIB, 1);
    CHECK_EQ(free_memory(), 512 * KIB);
    fmq_message_free(message), fmq_channel_free(output), fmq_channel_free(input);
    fmq_transport_free(first), fmq_transport_free(second);
}

CASE(different_segment_sizes_are_both_named, SHMEM_ONLY, .labels = "faults") {
    log_capture();
    fmq_transport *first = SHMEM("shm-segment-size", "1000000"), *second = SHMEM("shm-segment-size", "3000000");
    CHECK_EQ(log_count("exists with 1000000 bytes, so the 3000000 bytes"), 1);
    fmq_transport_free(first), fmq_transport_free(second);
}

CASE(zeroing_a_segment_spares_live_messages, SHMEM_ONLY) {
    fmq_transport *first = SHMEM("shm-segment-size", "1MiB");
    fmq_message *kept = pattern_message(first, 512 * KIB, 1), *rest;
    fmq_message_free(pattern_message(first, 512 * KIB, 2));
    fmq_transport *second = SHMEM("shm-zero-segment", "true", "shm-mlock-segment", "true");
    CHECK_OK(fmq_message_new(second, 512 * KIB, &rest));
    static const char zeroes[512 * KIB];
    CHECK(memcmp(fmq_message_data(rest), zeroes, sizeof zeroes) == 0);
    CHECK_PATTERN(kept, 512 * KIB, 1);
    fmq_message_free(kept), fmq_message_free(rest), fmq_transport_free(first), fmq_transport_free(second);
}
