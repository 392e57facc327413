// fairmq-shmmonitor and fairmq-uuid-gen.

#include "program.h"
#include "sessions.h"

static struct program monitor_start(const char *arguments) {
    return program_start("shmmonitor", test_format("--shmid %08x %s", test_shmid(), arguments));
}

static const char *monitor(const char *arguments, int status) {
    return program_end(monitor_start(arguments), status);
}

static void leave_files_behind(void) {
    fmq_transport_free(SHMEM("shm-no-cleanup", "true"));
    CHECK(test_shm_file_count() > 0);
}

CASE(uuid_gen_prints_fresh_names, ONCE) {
    const char *uuid = program_run("uuid-gen", "", 0), *hash = program_run("uuid-gen", "-h", 0);
    CHECK(has_line(uuid, "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"));
    CHECK(has_line(hash, "^[0-9]+$"));
    CHECK(strcmp(uuid, program_run("uuid-gen", "", 0)) != 0 && strcmp(hash, program_run("uuid-gen", "--hash", 0)) != 0);
    CHECK_EQ(strlen(program_run("uuid-gen", "--hash false", 0)), strlen(uuid));
    CHECK_CONTAINS(program_run("uuid-gen", "--hahs", 2), "did you mean --hash?");
}

CASE(the_monitor_derives_fairmqs_ids, ONCE) {
    CHECK_TEXT(program_run("shmmonitor", "--get-shmid -sabc --user-id=0", 0),
               "shmem id for session 'abc' and user id 0 is: d75f07fa\n");
    uint64_t own;
    CHECK_OK(fmq_session_id("abc", &own));
    CHECK_TEXT(program_run("shmmonitor", "--get-shm --session abc", 0),
               test_format("shmem id for session 'abc' and current user id %u is: %08x\n", geteuid(), (unsigned)own));
}

CASE(the_monitor_refuses_what_it_does_not_understand, SHMEM_ONLY) {
    leave_files_behind();
    CHECK_CONTAINS(monitor("--cleanup other", 2), "\"other\"");
    CHECK_CONTAINS(monitor("--clean", 2), "may be --cleanup or --clean-on-exit");
    CHECK_CONTAINS(monitor("--shmid xyz", 2), "not a hexadecimal id");
    CHECK_CONTAINS(monitor("-m --timeout -1", 2), "timeout");
    monitor("--cleanup=false", 0);
    CHECK(test_shm_file_count() > 0);
    CHECK_CONTAINS(monitor("--cleanup", 0), "is removed");
    CHECK_TEXT(monitor("-v", 0), "No segments found.\n");
    CHECK_CONTAINS(monitor("-c", 0), "has no files");
}

CASE(the_monitor_shows_who_holds_how_much, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("id", "reader", "shm-segment-size", "16MiB");
    fmq_channel *in = test_bind(transport, "pull", "data"), *out = test_connect(transport, "push", "data");
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    fmq_message *held = pattern_message(transport, MIB, 0);
    pattern_send(out, 2 * MIB, 0);
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, ledger_acknowledge, &ledger, &region));

    const char *report = monitor("", 0);
    CHECK(has_line(report, test_format("^\\[[0-9:.]{15}\\] shm id: %08x, session: %s, creator id: %u, devices: 1, ",
                                       test_shmid(), test_session(), geteuid())));
    unsigned long unused = free_memory();
    CHECK_CONTAINS(report, test_format("\n   [0]: total: %d, msgs: NODEBUG, free: %lu, used: %lu\n   [m]: total: ",
                                       16 * MIB, unused, 16 * MIB - unused));
    CHECK(has_line(report, "^      \\[[0-9]+\\]: alive, size: 1048576,"));
    CHECK(has_line(report, test_format("^      10[0-9]{5} bytes by reader \\(pid %d\\)$", getpid())));
    CHECK(has_line(report, "^      2[01][0-9]{5} bytes by the queue between reader: data and reader: data$"));
    CHECK_CONTAINS(report, "1 unread from reader: data to reader: data");

    pattern_expect(in, 2 * MIB, 0);
    fmq_region_free(region);
    fmq_message_free(held);
    link_close((struct link){transport, in, out});
}

CASE(the_monitor_prints_names_as_plain_text, SHMEM_ONLY) {
    fmq_transport *transport = SHMEM("id", "a\033[2J\nb", "session", "c\rd");
    fmq_message *held = pattern_message(transport, MIB, 0);
    fmq_channel *out = test_connect(transport, "push", "data");
    const char *report = monitor("-v", 0);
    CHECK_CONTAINS(report, "bytes by a\\u{1b}[2J\\nb");
    CHECK_CONTAINS(report, "session: c\\rd,");
    CHECK(!strpbrk(report, "\033\r"));
    fmq_channel_free(out);
    fmq_message_free(held);
    fmq_transport_free(transport);
}

CASE(only_force_empties_or_removes_a_live_session, SHMEM_ONLY) {
    struct link link = link_open("pull", "push");
    pattern_send(link.connected, KIB, 1);
    CHECK_CONTAINS(monitor("--reset-content", 2), "--force");
    CHECK_CONTAINS(monitor("--cleanup", 2), "is in use");
    struct program interactive = monitor_start("-i --clean-on-exit");
    program_press(interactive, "xq");
    CHECK_CONTAINS(program_end(interactive, 0), "is in use");
    CHECK(test_shm_file_count() > 0);
    pattern_expect(link.bound, KIB, 1);

    pattern_send(link.connected, KIB, 2);
    monitor("--reset-content --force", 0);
    expect_silence(link.bound);
    monitor("--cleanup --force", 0);
    CHECK_EQ(test_shm_file_count(), 0);
    link_close(link);
}

CASE(the_interactive_monitor_repeats_its_report_and_obeys_keys, SHMEM_ONLY) {
    leave_files_behind();
    struct program viewer = monitor_start("-iv --interval 10");
    program_press(viewer, "x");
    program_await(viewer, "Nothing is removed", 1);
    program_await(viewer, "devices: 0", 3);
    program_stop(viewer);
    CHECK(test_shm_file_count() > 0);

    struct program interactive = monitor_start("-i");
    program_press(interactive, "xq");
    program_end(interactive, 0);
    CHECK_EQ(test_shm_file_count(), 0);
}

CASE(monitoring_spares_a_paused_device_and_tidies_after_a_killed_one, SHMEM_ONLY, .kills = true) {
    struct program sink = device_start("sink", test_format("--channel-config %s", bound("data", "pull", "data")));
    program_await(sink, "READY ---> RUNNING", 1);
    struct program watcher = monitor_start("--monitor --self-destruct --timeout 20");
    program_await(watcher, "Watching", 1);
    child_signal(sink.pid, SIGSTOP);
    test_sleep_ms(500);
    CHECK(test_shm_file_count() > 0);
    child_kill(sink.pid);
    CHECK_CONTAINS(program_end(watcher, 0), "is removed");
    CHECK_EQ(test_shm_file_count(), 0);
}

CASE(monitoring_spares_a_session_that_awaits_its_devices, SHMEM_ONLY) {
    leave_files_behind();
    struct program watcher = monitor_start("-m -t 0 -e");
    program_await(watcher, "Watching", 1);
    test_sleep_ms(300);
    CHECK(test_shm_file_count() > 0);
    program_stop(watcher);
    CHECK_EQ(test_shm_file_count(), 0);
}

CASE(a_daemon_returns_at_once_and_ends_if_no_session_comes, SHMEM_ONLY) {
    CHECK_TEXT(monitor("-m -d -x -e --verbose -t 50", 0), "");
    const char *has_ended[] = {"sh", "-c", "grep -q 'has no files' fairmq-shmmonitor_*.log", NULL};
    CHECK_EVENTUALLY(child_wait(child_exec(has_ended)) == 0);
}
