// Kills a process at each crash point, and then each process that repairs the session at a point of the repair.
//
// A survivor lends numbered region blocks to the victim over push, and gets the victim's messages over a pair. In the
// end it checks that nothing was corrupt, that it can read what the victim left, and that all memory is back.

#include "sessions.h"

#include <sys/wait.h>

enum { SEGMENT = MIB, LENT = 20 };

static const char *const POINTS[] = {CRASH_POINTS};
static bool was_reached[COUNT(POINTS)];

struct scene {
    _Atomic bool is_set, is_over;
    _Atomic unsigned taken_by_victim;
    const char *stop_at;
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static fmq_transport *join_session(void) {
    return SHMEM("shm-segment-size", test_format("%d", SEGMENT));
}

static void survivor(void *argument) {
    struct scene *scene = argument;
    fmq_transport *transport = join_session();
    fmq_channel *lending = test_bind(transport, "push", "lent"), *pair = test_bind(transport, "pair", "pair");
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, ledger_acknowledge, &ledger, &region));
    // A receiver that leaves at once, so that the blocks wait for the victim.
    fmq_channel *receiver = test_connect(transport, "pull", "lent");
    send_blocks(lending, region, LENT, 0);
    fmq_channel_free(receiver);
    size_t files = test_shm_file_count();
    scene->is_set = true;

    fmq_message *original = pattern_message(transport, 4 * KIB, 99), *message = empty_message();
    while (!scene->is_over) {
        CHECK_OK(fmq_message_share(message, original));
        if (fmq_channel_send(pair, message, 1) == FMQ_OK && fmq_channel_receive(pair, message, 1) == FMQ_OK)
            CHECK_PATTERN(message, KIB, 0);
    }
    while (fmq_channel_receive(pair, message, 0) == FMQ_OK)
        CHECK_PATTERN(message, KIB, 0);

    // Only a message whose receive was committed may be gone without the victim having counted it.
    receiver = test_connect(transport, "pull", "lent");
    unsigned next = scene->taken_by_victim + (strcmp(scene->stop_at, "receive.committed") == 0);
    while (next < LENT)
        pattern_expect(receiver, KIB, next++);
    CHECK_EVENTUALLY(fmq_channel_receive(pair, message, 0) == FMQ_TIMEOUT && ledger.total == LENT);
    fmq_channel_free(receiver);
    CHECK_EVENTUALLY(fmq_message_reference_count(original) == 1);
    CHECK_PATTERN(original, 4 * KIB, 99);
    fmq_message_free(original), fmq_message_free(message);
    CHECK_OK(try_allocation(transport, SEGMENT, PATIENCE_MS));
    CHECK_EVENTUALLY(test_shm_file_count() == files);
    for (size_t number = 0; number < LENT; number++)
        CHECK_EQ(ledger.times[number], 1);
    fmq_region_free(region), fmq_channel_free(lending), fmq_channel_free(pair), fmq_transport_free(transport);
}

// Passes each point that is not part of a repair or of a session's creation.
static void victim(void *argument) {
    struct scene *scene = argument;
    setenv("FMQ_STOP_AT", scene->stop_at, true);
    fmq_transport *transport = join_session();
    struct ledger ledger = {0};
    fmq_region *region;
    CHECK_OK(fmq_region_new(transport, MIB, NULL, ledger_acknowledge, &ledger, &region));
    fmq_channel *input = test_connect(transport, "pull", "lent"), *pair = test_connect(transport, "pair", "pair");

    fmq_message *lent = receive_message(input), *copy = empty_message();
    scene->taken_by_victim++;
    fmq_message *shared = receive_message(pair);
    CHECK_OK(fmq_message_share(copy, lent));
    CHECK_OK(fmq_channel_send(pair, copy, PATIENCE_MS));
    CHECK_OK(fmq_message_share(copy, lent));
    CHECK_OK(fmq_message_clear(copy));
    pattern_send(pair, KIB, 0);
    send_blocks(pair, region, 1, 0);
    CHECK_EVENTUALLY(ledger.total == 1);
    fmq_message_free(lent), fmq_message_free(copy), fmq_message_free(shared);
    fmq_region_free(region), fmq_channel_free(input), fmq_channel_free(pair), fmq_transport_free(transport);
}

static void join_and_leave(void *point) {
    setenv("FMQ_STOP_AT", point, true);
    fmq_transport_free(join_session());
}

// Waits until the child stops or exits, and says whether it stopped.
static bool has_stopped(pid_t child) {
    int status;
    CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status) || status == 0);
    return WIFSTOPPED(status);
}

static void kill_victim_and_repairers(const char *point, size_t first_repair_point) {
    struct scene *scene = child_shared(sizeof *scene);
    scene->stop_at = point;
    pid_t alive = child_start(survivor, scene);
    CHECK_EVENTUALLY(scene->is_set);
    pid_t dying = child_start(victim, scene);
    if (!has_stopped(dying))
        FAIL("%s was not reached", point);
    test_sleep_ms(5); // The survivor goes on beside a stopped process, and fills its queue.

    // The survivor must not do the repair, nor be stopped with the lock.
    child_signal(alive, SIGSTOP);
    CHECK(has_stopped(alive));
    child_kill(dying);
    while (is_session_locked()) {
        child_signal(alive, SIGCONT);
        test_sleep_ms(1);
        child_signal(alive, SIGSTOP);
        CHECK(has_stopped(alive));
    }
    for (size_t step = 0; step < COUNT(POINTS); step++) {
        size_t index = (first_repair_point + step) % COUNT(POINTS);
        if (!starts_with(POINTS[index], "repair."))
            continue;
        pid_t repairer = child_start(join_and_leave, (void *)POINTS[index]);
        if (has_stopped(repairer)) {
            was_reached[index] = true;
            child_kill(repairer);
        }
    }
    scene->is_over = true;
    child_signal(alive, SIGCONT);
    child_join(alive);
}

CASE(a_death_at_each_step_and_during_its_repair_costs_nothing, SHMEM_ONLY, .kills = true, .timeout_s = 300,
     .labels = "faults") {
    size_t first_repair_point = 0;
    for (size_t index = 0; index < COUNT(POINTS); index++) {
        if (starts_with(POINTS[index], "repair.") || starts_with(POINTS[index], "create."))
            continue;
        printf("%s\n", POINTS[index]);
        // The repair points take turns to come first, since a repair that gets through leaves the rest nothing to do.
        for (size_t round = 0; round < 3; round++) {
            while (!starts_with(POINTS[++first_repair_point % COUNT(POINTS)], "repair.")) {
            }
            kill_victim_and_repairers(POINTS[index], first_repair_point);
        }
    }
    for (size_t index = 0; index < COUNT(POINTS); index++)
        if (starts_with(POINTS[index], "repair.") && !was_reached[index])
            FAIL("%s was not reached", POINTS[index]);
}

CASE(a_death_while_a_session_is_made_or_removed_lets_the_next_start, SHMEM_ONLY, .kills = true, .labels = "faults") {
    for (size_t index = 0; index < COUNT(POINTS); index++) {
        if (!starts_with(POINTS[index], "create."))
            continue;
        pid_t dying = child_start(join_and_leave, (void *)POINTS[index]);
        if (!has_stopped(dying))
            FAIL("%s was not reached", POINTS[index]);
        child_kill(dying);
        fmq_transport *transport = SHMEM("shm-segment-size", "2MiB");
        CHECK_OK(try_allocation(transport, 2 * MIB, 0));
        fmq_transport_free(transport);
        CHECK_EQ(test_shm_file_count(), 0);
    }
}
