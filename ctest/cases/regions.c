// Regions: acknowledgements, options and events.

#include "channels.h"

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>

enum { BLOCKS = 256, BLOCK_SIZE = 1000, REGION_SIZE = 256 * KIB };

// Block `i` has the hint `&acknowledged[i]`, and holds the pattern with the seed `i`.
static atomic_int acknowledged[BLOCKS], total;

static void count_blocks(const fmq_block *blocks, size_t count, void *user) {
    CHECK(user == &total && count > 0 && gettid() != getpid());
    for (size_t i = 0; i < count; i++) {
        atomic_int *counter = blocks[i].hint;
        CHECK_EQ(blocks[i].size, BLOCK_SIZE);
        CHECK(pattern_matches(blocks[i].data, BLOCK_SIZE, counter - acknowledged));
        CHECK_EQ(++*counter, 1);
        total++;
    }
}

static fmq_result try_region(const fmq_transport *transport, const char *key, const char *value, fmq_region **out) {
    fmq_config *options;
    CHECK_OK(fmq_config_new(&options));
    CHECK_OK(fmq_config_set_string(options, key, value));
    fmq_result result = fmq_region_new(transport, REGION_SIZE, options, count_blocks, &total, out);
    fmq_config_free(options);
    return result;
}

static fmq_region *region_with(const fmq_transport *transport, const char *key, const char *value) {
    fmq_region *region;
    CHECK_OK(try_region(transport, key, value, &region));
    return region;
}

static fmq_region *plain_region(const fmq_transport *transport) {
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, REGION_SIZE, NULL, count_blocks, &total, &region));
    return region;
}

static fmq_message *block(const fmq_region *region, size_t index) {
    char *data = (char *)fmq_region_data(region) + index * BLOCK_SIZE;
    pattern_fill(data, BLOCK_SIZE, index);
    fmq_message *message;
    CHECK_OK(fmq_message_new_block(region, data, BLOCK_SIZE, &acknowledged[index], &message));
    CHECK(fmq_message_data(message) == data);
    return message;
}

static void expect_no_acknowledgement(void) {
    test_sleep_ms(50);
    CHECK_EQ(total, 0);
}

CASE(each_block_is_acknowledged_once_whether_sent_or_not, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_region *region = plain_region(link.transport);
    for (size_t i = 0; i < BLOCKS; i++)
        i % 4 ? send_and_free(link.connected, block(region, i)) : fmq_message_free(block(region, i));
    for (size_t i = 0; i < BLOCKS; i++)
        if (i % 4)
            pattern_expect(link.bound, BLOCK_SIZE, i);
    CHECK_EVENTUALLY(total == BLOCKS);
    fmq_region_free(region);
    link_close(link);
}

CASE(a_block_stays_out_while_a_share_or_a_queue_holds_it, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *region = plain_region(transport);
    fmq_channel *out = test_connect(transport, "push", "data");
    fmq_message *original = block(region, 0), *copy = empty_message();
    CHECK_OK(fmq_message_share(copy, original));
    CHECK_OK(fmq_message_shrink(copy, 10));
    fmq_message_free(original);
    expect_no_acknowledgement();
    send_and_free(out, copy);
    expect_no_acknowledgement();

    fmq_channel *in = test_bind(transport, "pull", "data");
    pattern_expect(in, 10, 0);
    CHECK_EVENTUALLY(total == 1);
    fmq_region_free(region);
    link_close((struct link){transport, in, out});
}

// Sends each message on twice: once on its own transport, and once over zeromq.
static void forward_blocks(void *unused) {
    (void)unused;
    fmq_transport *transport = test_transport(), *network = test_transport_of("zeromq");
    fmq_channel *in = test_bind(transport, "pull", "first");
    fmq_channel *near = test_connect(transport, "push", "near"), *far = test_connect(network, "push", "far");
    CHECK_EVENTUALLY(fmq_channel_peer_count(near) == 1 && fmq_channel_peer_count(far) == 1);
    for (size_t i = 0; i < BLOCKS; i++) {
        fmq_message *message = receive_message(in), *copy = empty_message();
        CHECK_OK(fmq_message_share(copy, message));
        send_and_free(near, message);
        send_and_free(far, copy);
    }
    link_close((struct link){network, far, NULL});
    link_close((struct link){transport, in, near});
}

CASE(acknowledgements_cross_forwarding_sharing_and_a_zeromq_hop, EACH_TRANSPORT) {
    pid_t forwarder = child_start(forward_blocks, NULL);
    fmq_transport *transport = test_transport(), *network = test_transport_of("zeromq");
    fmq_channel *near = test_bind(transport, "pull", "near"), *far = test_bind(network, "pull", "far");
    fmq_channel *out = test_connect(transport, "push", "first");
    fmq_region *region = plain_region(transport);
    for (size_t i = 0; i < BLOCKS; i++)
        send_and_free(out, block(region, i));
    for (size_t i = 0; i < BLOCKS; i++)
        pattern_expect(far, BLOCK_SIZE, i);
    // On shmem, the other copies still point into the region.
    if (test_on_shmem())
        expect_no_acknowledgement();
    for (size_t i = 0; i < BLOCKS; i++)
        pattern_expect(near, BLOCK_SIZE, i);

    CHECK_EVENTUALLY(total == BLOCKS);
    child_join(forwarder);
    fmq_region_free(region);
    link_close((struct link){network, far, NULL});
    link_close((struct link){transport, near, out});
}

CASE(blocks_that_closing_drops_are_acknowledged, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *region = plain_region(transport);
    fmq_channel *out = test_connect(transport, "push", "nobody");
    CHECK_OK(fmq_channel_set(out, "linger", "0"));
    for (size_t i = 0; i < 10; i++)
        send_and_free(out, block(region, i));
    fmq_channel_free(out);
    CHECK_EVENTUALLY(total == 10);
    fmq_region_free(region);
    fmq_transport_free(transport);
}

static void *free_after_a_while(void *message) {
    test_sleep_ms(300);
    fmq_message_free(message);
    return NULL;
}

CASE(destruction_lingers_for_blocks_that_are_out, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *region = region_with(transport, "linger", "20000");
    CHECK_EQ(fmq_region_linger(region), 20000);
    pthread_t holder;
    CHECK_EQ(pthread_create(&holder, NULL, free_after_a_while, block(region, 0)), 0);
    int64_t start = test_now_ms();
    fmq_region_free(region);
    CHECK(total == 1 && test_now_ms() - start < PATIENCE_MS);
    CHECK_EQ(pthread_join(holder, NULL), 0);
    fmq_transport_free(transport);
}

CASE(a_block_outlives_its_region_and_its_transport, EACH_TRANSPORT, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_region *region = plain_region(transport);
    fmq_transport_free(transport);
    fmq_message *message = block(region, 7);
    CHECK_OK(fmq_region_set_linger(region, 0));
    fmq_region_free(region);
    CHECK_PATTERN(message, BLOCK_SIZE, 7);
    fmq_message_free(message);
    expect_no_acknowledgement();
}

CASE(a_block_must_lie_inside_its_region, EACH_TRANSPORT, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, NULL, NULL, &region));
    char *data = fmq_region_data(region), elsewhere;
    fmq_message *message = empty_message();
    CHECK_OK(fmq_message_wrap_block(message, region, data, MIB, NULL));
    CHECK_OK(fmq_message_wrap_block(message, region, data + MIB, 0, NULL));
    CHECK_ERROR(fmq_message_wrap_block(message, region, data, 8 * MIB, NULL), FMQ_ERROR_INVALID, "inside region");
    CHECK_ERROR(fmq_message_wrap_block(message, region, data + 1, MIB, NULL), FMQ_ERROR_INVALID, "inside region");
    CHECK_ERROR(fmq_message_wrap_block(message, region, data + 1, SIZE_MAX, NULL), FMQ_ERROR_INVALID, "inside region");
    CHECK_ERROR(fmq_message_wrap_block(message, region, &elsewhere, 1, NULL), FMQ_ERROR_INVALID, "inside region");
    fmq_message_free(message);
    fmq_region_free(region);
    fmq_transport_free(transport);
}

static long locked_kib(void) {
    FILE *status = fopen("/proc/self/status", "r");
    long kib = -1;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "VmLck: %ld", &kib);
    fclose(status);
    return kib;
}

CASE(a_region_can_be_locked_and_zeroed, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *locked = region_with(transport, "lock", "true"), *zeroed = region_with(transport, "zero", "true");
    CHECK_EQ(locked_kib(), REGION_SIZE / KIB);
    static const char zeros[REGION_SIZE];
    CHECK_EQ(fmq_region_size(zeroed), REGION_SIZE);
    CHECK_EQ(memcmp(fmq_region_data(zeroed), zeros, REGION_SIZE), 0);
    fmq_region_free(zeroed);
    fmq_region_free(locked);
    CHECK_EQ(locked_kib(), 0);
    fmq_transport_free(transport);
}

CASE(a_region_can_lie_in_a_file, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    fmq_region *region = region_with(link.transport, "path", test_path("huge-"));
    send_and_free(link.connected, block(region, 0));
    pattern_expect(link.bound, BLOCK_SIZE, 0);

    glob_t files;
    CHECK(glob("huge-*", 0, NULL, &files) == 0 && files.gl_pathc == 1);
    FILE *file = fopen(files.gl_pathv[0], "r");
    char start[BLOCK_SIZE];
    CHECK(file && fread(start, BLOCK_SIZE, 1, file) == 1 && pattern_matches(start, BLOCK_SIZE, 0));
    fclose(file);
    fmq_region_free(region);
    CHECK_ERROR(try_region(link.transport, "path", "/no/such/folder/", &region), FMQ_ERROR_SYSTEM, "/no/such/folder/");
    link_close(link);
    CHECK(access(files.gl_pathv[0], F_OK) != 0);
    globfree(&files);
}

CASE(ids_are_chosen_or_counted_as_in_fairmq, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *first = plain_region(transport), *chosen = region_with(transport, "id", "2");
    fmq_region *next = plain_region(transport), *twin;
    CHECK_EQ(fmq_region_id(first), test_on_shmem() ? 1024 : 1);
    CHECK_EQ(fmq_region_id(chosen), 2);
    CHECK_EQ(fmq_region_id(next), test_on_shmem() ? 1025 : 3);
    CHECK_ERROR(try_region(transport, "id", "2", &twin), FMQ_ERROR_STATE, "region 2");
    fmq_region_free(next);
    fmq_region_free(chosen);
    fmq_region_free(first);
    fmq_transport_free(transport);
}

struct sightings {
    atomic_int segments, local_only, created, destroyed;
    _Atomic int64_t flags;
};

static void note_event(uint32_t event, bool managed, uint16_t id, void *data, size_t size, int64_t flags, void *user) {
    struct sightings *seen = user;
    if (event == FMQ_REGION_LOCAL_ONLY || managed) {
        ++*(event == FMQ_REGION_LOCAL_ONLY ? &seen->local_only : &seen->segments);
        return;
    }
    CHECK(id > 0 && size == REGION_SIZE);
    // The memory is mapped during both events.
    CHECK_EQ(((volatile char *)data)[size - 1], 0);
    seen->flags = flags;
    ++*(event == FMQ_REGION_CREATED ? &seen->created : &seen->destroyed);
}

CASE(events_tell_what_exists_and_then_each_change, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_region *early = region_with(transport, "userFlags", "-5");
    struct sightings listed = {0}, seen = {0};
    CHECK_OK(fmq_transport_list_regions(transport, note_event, &listed));
    CHECK(listed.created == 1 && listed.flags == -5 && listed.segments == test_on_shmem());

    CHECK_OK(fmq_transport_subscribe_regions(transport, note_event, &seen));
    CHECK(fmq_transport_has_region_subscription(transport));
    CHECK_EVENTUALLY(seen.created == 1 && seen.segments == test_on_shmem() && seen.local_only == !test_on_shmem());
    fmq_region *late = region_with(transport, "userFlags", "77");
    CHECK_EVENTUALLY(seen.created == 2 && seen.flags == 77);
    fmq_region_free(early);
    CHECK_EVENTUALLY(seen.destroyed == 1 && seen.flags == -5);

    CHECK_OK(fmq_transport_unsubscribe_regions(transport));
    CHECK(!fmq_transport_has_region_subscription(transport));
    fmq_region_free(late);
    fmq_transport_free(transport);
    CHECK(seen.created == 2 && seen.destroyed == 1);
}
