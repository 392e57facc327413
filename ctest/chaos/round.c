// Runs a round: starts its processes, kills, pauses and restarts them, and audits the ledger.

#include "chaos.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { KILLS_PER_SPELL = 40 };

static uint64_t state;
static pid_t keeper, pids[MAX_NODES];
static struct life lives[MAX_NODES];

static uint64_t below(uint64_t bound) {
    return random_below(&state, bound);
}

uint64_t setting(const char *name, uint64_t otherwise) {
    return getenv(name) ? strtoull(getenv(name), NULL, 0) : otherwise;
}

// One process in four is alone in a pid namespace, as in a container.
static void start_node(unsigned node) {
    unsigned number = (round_now->starts[node]++ * MAX_NODES + node) % MAX_LIVES;
    lives[node] = (struct life){.node = node, .number = number, .seed = below(UINT64_MAX)};
    round_now->has_died[number] = false;
    int own_namespace = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (below(4) == 0)
        CHECK_EQ(unshare(CLONE_NEWPID), 0);
    pids[node] = child_start(node_run, &lives[node]);
    CHECK_EQ(setns(own_namespace, CLONE_NEWPID), 0);
    close(own_namespace);
}

static void stop_node(unsigned node) {
    int status;
    child_signal(pids[node], SIGSTOP);
    CHECK_EQ(waitpid(pids[node], &status, WUNTRACED), pids[node]);
    CHECK(WIFSTOPPED(status));
}

static void kill_node(unsigned node) {
    stop_node(node);
    // A holder that is still there after a moment is the stopped process.
    bool holds_lock = is_session_locked() && (usleep(500), is_session_locked());
    round_now->may_lack_log |= holds_lock;
    for (unsigned edge = 0; edge < round_now->edge_count; edge++)
        round_now->receiver_kills[edge] += round_now->edges[edge].receivers >> node & 1;
    round_now->has_died[lives[node].number] = true;
    child_kill(pids[node]);
}

// Returns how many processes it killed.
static unsigned disturb(void) {
    unsigned spared = round_now->spared_nodes, mortals = round_now->node_count - spared;
    unsigned first = spared + below(mortals), second = spared + (first - spared + 1) % mortals;
    usleep(below(8000));
    switch (below(6)) {
    case 0:
        first = below(round_now->node_count);
        stop_node(first);
        usleep(below(60000));
        child_signal(pids[first], SIGCONT);
        return 0;
    case 1:
        kill_node(first), kill_node(second);
        usleep(below(3000));
        start_node(second), start_node(first);
        return 2;
    default:
        kill_node(first);
        usleep(below(8) == 0 ? below(60000) : 0);
        start_node(first);
        return 1;
    }
}

static void audit(void) {
    uint64_t made = round_now->next_id;
    for (unsigned edge = 0; edge < round_now->edge_count && made - round_now->audited_id < SPELL_MESSAGES / 2; edge++)
        CHECK_EVENTUALLY(round_now->newest_id[edge] > made);
    round_now->drained_nodes = 0;
    round_now->is_draining = true;
    CHECK_EVENTUALLY(round_now->drained_nodes == (1u << round_now->node_count) - 1);
    CHECK_EVENTUALLY(free_memory() == SEGMENT);
    const char *why;
    for (int64_t deadline = test_now_ms() + PATIENCE_MS; !ledger_is_balanced(&why); test_sleep_ms(20))
        if (test_now_ms() > deadline)
            FAIL("%s", why);
}

static void keep_session(void *unused) {
    (void)unused;
    ledger_watch_log();
    fmq_transport *transport = SHMEM("shm-segment-size", test_format("%d", SEGMENT));
    round_now->is_open = true;
    while (!round_now->is_over)
        test_sleep_ms(2);
    CHECK_OK(try_allocation(transport, SEGMENT, PATIENCE_MS));
    fmq_transport_free(transport);
}

void round_start(void (*lay_out)(struct round *, uint64_t *state), uint64_t seed) {
    state = seed;
    lay_out(round_now = child_shared(sizeof *round_now), &state);
    ledger_watch_log();
    keeper = child_start(keep_session, NULL);
    CHECK_EVENTUALLY(round_now->is_open);
    for (unsigned node = 0; node < round_now->node_count; node++)
        start_node(node);
}

unsigned round_run_spell(void) {
    if (round_now->is_draining)
        ledger_turn_page();
    round_now->is_draining = false;
    unsigned kills = 0;
    while (kills < KILLS_PER_SPELL)
        kills += disturb();
    audit();
    return kills;
}

pid_t round_keeper(void) {
    return keeper;
}

pid_t round_process(unsigned node) {
    return pids[node];
}

uint64_t round_end(void) {
    round_now->is_over = true;
    for (unsigned node = 0; node < round_now->node_count; node++)
        child_join(pids[node]);
    child_join(keeper);
    CHECK_EQ(test_shm_file_count(), 0);
    uint64_t messages = round_now->next_id;
    munmap(round_now, sizeof *round_now);
    return messages;
}
