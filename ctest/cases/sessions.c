// shmem: joining and leaving a session, keepers, and what becomes of unread messages.

#include "sessions.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

CASE(files_are_private_and_go_with_the_last_message, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_channel *channel = test_bind(transport, "pull", "data");
    fmq_message *message = pattern_message(transport, KIB, 1);
    glob_t files;
    CHECK_EQ(glob(test_format("/dev/shm/fmq_%08x_*", test_shmid()), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat file;
        CHECK_EQ(stat(files.gl_pathv[i], &file), 0);
        CHECK_EQ(file.st_mode & 0777, 0600);
    }
    globfree(&files);
    fmq_channel_free(channel), fmq_transport_free(transport);
    CHECK(test_shm_file_count() > 0);
    CHECK_PATTERN(message, KIB, 1);
    fmq_message_free(message);
    CHECK_EQ(test_shm_file_count(), 0);
}

static void exit_with_all_open(void *unused) {
    static void *volatile handles[3];
    handles[0] = test_transport();
    handles[1] = test_bind(handles[0], "pull", "data");
    handles[2] = pattern_message(handles[0], KIB, 1);
    exit(unused != NULL);
}

CASE(an_exit_with_open_handles_leaves_no_files, SHMEM_ONLY) {
    child_join(child_start(exit_with_all_open, NULL));
    CHECK_EQ(test_shm_file_count(), 0);
}

static void come_and_go(void *unused) {
    (void)unused;
    for (uint64_t round = 0; round < 20; round++) {
        fmq_transport *transport = test_transport();
        fmq_message *message = pattern_message(transport, 4 * KIB, getpid() + round);
        test_sleep_ms(round % 2);
        CHECK_PATTERN(message, 4 * KIB, getpid() + round);
        fmq_message_free(message), fmq_transport_free(transport);
    }
}

CASE(many_processes_come_and_go_together, SHMEM_ONLY, .labels = "faults") {
    pid_t children[12];
    for (size_t i = 0; i < COUNT(children); i++)
        children[i] = child_start(come_and_go, NULL);
    for (size_t i = 0; i < COUNT(children); i++)
        child_join(children[i]);
}

CASE(peers_of_different_sessions_make_no_link_and_both_say_why, SHMEM_ONLY) {
    log_capture();
    fmq_transport *run1 = SHMEM("session", "run1");
    fmq_transport *run2 = SHMEM("session", "run2", "shmid", test_format("%u", test_shmid() ^ 0x40000000));
    fmq_channel *output = test_bind(run1, "push", "data"), *input = test_connect(run2, "pull", "data");
    CHECK_EVENTUALLY(log_count("\"run1\"") == 2 && log_count("\"run2\"") == 2);
    CHECK_EQ(fmq_channel_peer_count(output) + fmq_channel_peer_count(input), 0);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(run1), fmq_transport_free(run2);
}

static const char *control_path(void) {
    return test_format("/dev/shm/fmq_%08x_control", test_shmid());
}

static void write_version(uint32_t version) {
    int file = open(control_path(), O_WRONLY | O_CREAT, 0600);
    CHECK_EQ(write(file, &version, sizeof version) + write(file, "fmq", 4), 8);
    close(file);
}

CASE(a_damaged_or_foreign_file_gives_a_fresh_start_or_an_error, SHMEM_ONLY, .labels = "faults") {
    write_version(1); // And nothing of what that promises.
    fmq_transport_free(test_transport());

    fmq_transport *transport;
    const char *const defaults[] = {NULL};
    CHECK_EQ(symlink(test_path("victim"), control_path()), 0);
    CHECK_ERROR(shmem_try(defaults, &transport), FMQ_ERROR_SYSTEM, control_path());
    CHECK(access(test_path("victim"), F_OK) != 0 && unlink(control_path()) == 0);

    CHECK_EQ(mkfifo(control_path(), 0600), 0);
    CHECK_ERROR(shmem_try(defaults, &transport), FMQ_ERROR_CONFIG, "not a private file");
    CHECK_EQ(unlink(control_path()), 0);

    fmq_transport_free(SHMEM("shm-no-cleanup", "true"));
    glob_t segment;
    CHECK_EQ(glob(test_format("/dev/shm/fmq_%08x_segment_*", test_shmid()), 0, NULL, &segment), 0);
    CHECK_EQ(truncate(segment.gl_pathv[0], KIB), 0);
    globfree(&segment);
    CHECK_ERROR(shmem_try(defaults, &transport), FMQ_ERROR_SYSTEM, "wrong size");
    CHECK_OK(fmq_session_remove(test_shmid(), false));
}

CASE(another_layout_version_is_refused_while_live_and_replaced_when_dead, SHMEM_ONLY, .labels = "faults") {
    write_version(999);
    fmq_transport *first = test_transport(), *second;
    fmq_message *message = pattern_message(first, KIB, 1);
    write_version(999);
    CHECK_ERROR(shmem_try((const char *[]){NULL}, &second), FMQ_ERROR_CONFIG, "layout version 999");
    CHECK_PATTERN(message, KIB, 1);
    fmq_message_free(message), fmq_transport_free(first);
}

CASE(the_next_receiver_gets_what_the_last_left_unread_in_order, SHMEM_ONLY, .labels = "faults") {
    fmq_transport *transport = test_transport();
    fmq_channel *output = test_bind(transport, "push", "data"), *input = test_connect(transport, "pull", "data");
    for (uint64_t number = 0; number < 500; number++)
        pattern_send(output, 1 + number, number);
    for (uint64_t number = 0; number < 600; number++) {
        if (number % 100 == 10) {
            fmq_channel_free(input);
            input = test_connect(transport, "pull", "data");
        }
        pattern_expect(input, 1 + number, number);
        if (number < 100)
            pattern_send(output, 501 + number, 500 + number);
    }
    expect_silence(input);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

CASE(a_keeper_carries_no_message_into_the_next_run, SHMEM_ONLY, .labels = "faults") {
    log_capture();
    fmq_transport *keeper = SHMEM("shm-segment-size", "1MiB");
    struct link run = link_open("push", "pull");
    for (uint64_t number = 0; number < 5; number++)
        pattern_send(run.bound, 4 * KIB, number);
    link_close(run);
    CHECK_EQ(log_count("5 queued messages are dropped"), 1);
    CHECK_EQ(free_memory(), MIB);
    run = link_open("push", "pull");
    expect_silence(run.connected);
    link_close(run), fmq_transport_free(keeper);
}

CASE(a_reset_drops_what_is_queued_and_keeps_what_was_received, SHMEM_ONLY, .labels = "faults") {
    struct link link = link_open("push", "pull");
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(link.transport, MIB, NULL, ledger_acknowledge, &ledger, &region));
    send_blocks(link.bound, region, 10, 0);
    fmq_message *received = receive_message(link.connected);
    CHECK_OK(fmq_session_reset(test_shmid()));
    pattern_send(link.bound, KIB, 99);
    pattern_expect(link.connected, KIB, 99);
    CHECK_EVENTUALLY(ledger.total == 9);
    CHECK_PATTERN(received, KIB, 0);
    fmq_message_free(received), fmq_region_free(region), link_close(link);
    CHECK_EQ(ledger.total, 10);
}

CASE(a_lagging_subscriber_is_served_again_after_a_reset, SHMEM_ONLY) {
    fmq_transport *keeper = SHMEM("shm-segment-size", "1MiB");
    struct link link = link_open("pub", "sub");
    for (uint64_t number = 0; number < 20; number++)
        pattern_send(link.bound, 64 * KIB, number);
    CHECK_OK(fmq_session_reset(test_shmid()));
    expect_silence(link.connected);
    pattern_send(link.bound, 64 * KIB, 99);
    pattern_expect(link.connected, 64 * KIB, 99);
    link_close(link), fmq_transport_free(keeper);
}

CASE(an_xsub_that_subscribes_early_needs_no_further_call, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *input = test_connect(transport, "xsub", "data");
    SEND_TEXTS(input, "\1adc");
    fmq_channel *output = test_bind(transport, "xpub", "data");
    EXPECT_TEXTS(output, "\1adc");
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(transport);
}

static void send_many_parts(void *unused) {
    enum { PARTS = 100000 };
    static fmq_message *parts[PARTS];
    fmq_transport *transport = test_transport();
    for (size_t i = 0; i < PARTS && !unused; i++)
        parts[i] = empty_message();
    for (unsigned round = 0; round < 20; round++) {
        fmq_channel *output = test_connect(transport, "push", "data"),
                    *answers = test_bind(transport, "pull", "answer");
        usleep(round * 20);
        CHECK_OK(fmq_channel_send_parts(output, parts, PARTS, PATIENCE_MS));
        EXPECT_TEXTS(answers, "seen");
        fmq_channel_free(output), fmq_channel_free(answers);
    }
    for (size_t i = 0; i < PARTS; i++)
        fmq_message_free(parts[i]);
    fmq_transport_free(transport);
}

CASE(a_message_that_is_being_written_while_its_link_is_made_wakes_the_receiver, SHMEM_ONLY, .timeout_s = 120) {
    fmq_transport *transport = test_transport();
    fmq_channel *input = test_bind(transport, "pull", "data");
    pid_t sender = child_start(send_many_parts, NULL);
    fmq_parts *parts;
    CHECK_OK(fmq_parts_new(&parts));
    for (unsigned round = 0; round < 20; round++) {
        CHECK_OK(fmq_channel_receive_parts(input, parts, FMQ_WAIT_FOREVER));
        fmq_channel *answer = test_connect(transport, "push", "answer");
        CHECK_EVENTUALLY(fmq_channel_peer_count(answer) == 1);
        SEND_TEXTS(answer, "seen");
        fmq_channel_free(answer);
    }
    child_join(sender);
    fmq_parts_free(parts), fmq_channel_free(input), fmq_transport_free(transport);
}

static fmq_region *lasting_region(const fmq_transport *transport) {
    fmq_config *options;
    fmq_region *region;
    CHECK_OK(fmq_config_new(&options));
    CHECK_OK(fmq_config_set_int(options, "id", 3));
    CHECK_OK(fmq_config_set_bool(options, "removeOnDestruction", false));
    CHECK_OK(fmq_region_new(transport, MIB, options, NULL, NULL, &region));
    fmq_config_free(options);
    return region;
}

CASE(a_lasting_region_keeps_its_bytes_until_the_session_is_removed, SHMEM_ONLY) {
    fmq_transport *transport = test_transport();
    fmq_region *region = lasting_region(transport);
    pattern_fill(fmq_region_data(region), MIB, 1);
    fmq_region_free(region), fmq_transport_free(transport);

    uint64_t size;
    CHECK_OK(fmq_session_region_size(test_shmid(), 3, &size));
    CHECK_EQ(size, MIB);
    CHECK_ERROR(fmq_session_region_size(test_shmid(), 4, &size), FMQ_ERROR_NOT_FOUND, "no region 4");
    transport = test_transport();
    region = lasting_region(transport);
    CHECK(pattern_matches(fmq_region_data(region), MIB, 1));
    CHECK_ERROR(fmq_session_remove(test_shmid(), false), FMQ_ERROR_STATE, "in use");
    fmq_region_free(region), fmq_transport_free(transport);
    CHECK_OK(fmq_session_remove(test_shmid(), false));
    CHECK_ERROR(fmq_session_free_memory(test_shmid(), 0, &size), FMQ_ERROR_NOT_FOUND, "no session");
}

CASE(no_cleanup_keeps_the_segment_for_the_next_run, SHMEM_ONLY) {
    fmq_transport_free(SHMEM("shm-segment-size", "1MiB", "shm-no-cleanup", "true"));
    CHECK_EQ(free_memory(), MIB);
    fmq_transport *transport = test_transport();
    CHECK_EQ(free_memory(), MIB);
    fmq_transport_free(transport);
}

static void acknowledge_in_order(const fmq_block *blocks, size_t count, void *next) {
    for (size_t i = 0; i < count; i++)
        CHECK_EQ((uintptr_t)blocks[i].hint, (*(_Atomic uintptr_t *)next)++);
}

CASE(blocks_that_are_released_in_order_are_acknowledged_in_order, SHMEM_ONLY) {
    enum { BLOCKS = 200000 };
    struct link link = link_open("push", "pull");
    _Atomic uintptr_t next = 0;
    fmq_region *region;
    CHECK_OK(fmq_region_new(link.transport, KIB, NULL, acknowledge_in_order, &next, &region));
    fmq_message *message = empty_message();
    for (uintptr_t number = 0; number < BLOCKS; number++) {
        CHECK_OK(fmq_message_wrap_block(message, region, fmq_region_data(region), KIB, (void *)number));
        CHECK_OK(fmq_channel_send(link.bound, message, PATIENCE_MS));
        for (int run = 0; number % 1000 == 999 && run < 1000; run++)
            fmq_message_free(receive_message(link.connected));
    }
    CHECK_EVENTUALLY(next == BLOCKS);
    fmq_message_free(message), fmq_region_free(region), link_close(link);
}

static void scribble(void *data) {
    CHECK(pattern_matches(data, MIB, 1));
    memset(data, 0xff, MIB);
}

CASE(what_a_forked_child_writes_to_an_inherited_message_reaches_nobody, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_message *message = pattern_message(transport, MIB, 1);
    child_join(child_start(scribble, fmq_message_data(message)));
    CHECK_PATTERN(message, MIB, 1);
    fmq_message_free(message), fmq_transport_free(transport);
}
