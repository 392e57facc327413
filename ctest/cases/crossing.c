// Where the two transports meet. Each case runs in both directions.

#include "channels.h"

#include <stdatomic.h>

static fmq_transport *other_transport(void) {
    return test_transport_of(test_on_shmem() ? "zeromq" : "shmem");
}

CASE(a_message_of_the_other_transport_can_be_sent, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_transport *other = other_transport();
    fmq_message *parts[] = {pattern_message(other, 10, 0), pattern_message(link.transport, 5000, 1), empty_message(),
                            pattern_message(other, MIB, 3)};
    fmq_transport_free(other);
    CHECK_OK(fmq_channel_send_parts(link.connected, parts, COUNT(parts), PATIENCE_MS));

    const size_t sizes[] = {10, 5000, 0, MIB};
    for (size_t i = 0; i < COUNT(parts); i++) {
        CHECK_EQ(fmq_message_size(parts[i]), 0);
        pattern_expect(link.bound, sizes[i], i);
        fmq_message_free(parts[i]);
    }
    link_close(link);
}

CASE(a_shmem_message_goes_out_on_zeromq_without_a_copy, ZEROMQ_ONLY) {
    fmq_transport *transport = test_transport(), *shmem = other_transport();
    fmq_channel *out = test_connect(transport, "push", "data");
    fmq_message *message = pattern_message(shmem, MIB, 1), *witness = empty_message();
    CHECK_OK(fmq_message_share(witness, message));
    send_and_free(out, message);
    CHECK_EQ(fmq_message_reference_count(witness), 2);

    fmq_channel *in = test_bind(transport, "pull", "data");
    pattern_expect(in, MIB, 1);
    CHECK_EVENTUALLY(fmq_message_reference_count(witness) == 1);
    fmq_message_free(witness);
    fmq_transport_free(shmem);
    link_close((struct link){transport, in, out});
}

static void count_blocks(const fmq_block *blocks, size_t count, void *total) {
    (void)blocks;
    *(atomic_size_t *)total += count;
}

CASE(a_block_of_the_other_transport_is_acknowledged, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_transport *other = other_transport();
    atomic_size_t total = 0;
    fmq_region *region;
    fmq_message *message;
    CHECK_OK(fmq_region_new(other, MIB, NULL, count_blocks, &total, &region));
    pattern_fill(fmq_region_data(region), MIB, 1);
    CHECK_OK(fmq_message_new_block(region, fmq_region_data(region), MIB, NULL, &message));
    send_and_free(link.connected, message);
    pattern_expect(link.bound, MIB, 1);
    CHECK_EVENTUALLY(total == 1);
    fmq_region_free(region);
    CHECK_EQ(total, 1);
    fmq_transport_free(other);
    link_close(link);
}

CASE(ends_of_different_transports_make_no_link_and_say_why, EACH_TRANSPORT, .labels = "faults") {
    log_capture();
    fmq_transport *transport = test_transport(), *other = other_transport();
    fmq_channel *bound = test_bind(transport, "pair", "data"), *connected = test_connect(other, "pair", "data");
    CHECK_OK(fmq_channel_set(connected, "linger", "0"));
    SEND_TEXTS(connected, "misdirected");
    CHECK_EVENTUALLY(log_count("shmem") >= 2 && log_count("zeromq") >= 2);
    test_sleep_ms(500);
    CHECK(log_count("shmem") <= 4);
    expect_silence(bound);
    expect_silence(connected);
    CHECK(fmq_channel_peer_count(bound) == 0 && fmq_channel_peer_count(connected) == 0);
    fmq_transport_free(other);
    link_close((struct link){transport, bound, connected});
}
