// Kills, pauses and restarts the processes of random topologies, and audits each round.
//
// FMQ_SEED chooses the campaign, and FMQ_KILLS its length. `make chaos` runs a long one.

#include "chaos.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { KILLS_PER_ROUND = 40 };

static uint64_t state;
static pid_t pids[MAX_NODES];
static struct life lives[MAX_NODES];

static uint64_t below(uint64_t bound) {
    return random_below(&state, bound);
}

static uint64_t setting(const char *name, uint64_t otherwise) {
    return getenv(name) ? strtoull(getenv(name), NULL, 0) : otherwise;
}

static void draw_topology(struct round *round) {
    round->node_count = 3 + below(MAX_NODES - 2);
    round->edge_count = 3 + below(MAX_EDGES - 2);
    for (struct edge *edge = round->edges; edge < round->edges + round->edge_count; edge++) {
        edge->pattern = below(2) ? PUSH_PULL : below(PATTERNS);
        edge->sender_binds = below(2);
        edge->queue_size = 1 + below(below(2) ? 4 : 100);
        unsigned binder = below(round->node_count), connectors = 0;
        for (unsigned count = edge->pattern == PAIR ? 1 : 1 + below(3); count > 0; count--)
            connectors |= 1u << (binder + 1 + below(round->node_count - 1)) % round->node_count;
        edge->senders = edge->sender_binds ? 1u << binder : connectors;
        edge->receivers = edge->sender_binds ? connectors : 1u << binder;
    }
}

// One process in four is alone in a pid namespace, as in a container.
static void start_node(unsigned node) {
    lives[node] = (struct life){.node = node, .number = round_now->lives++, .seed = below(UINT64_MAX)};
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
    unsigned first = below(round_now->node_count), second = (first + 1) % round_now->node_count;
    usleep(below(8000));
    switch (below(6)) {
    case 0:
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
    uint32_t made = round_now->next_id;
    for (unsigned edge = 0; edge < round_now->edge_count && made < MAX_MESSAGES / 2; edge++)
        CHECK_EVENTUALLY(round_now->newest_id[edge] > made);
    round_now->is_draining = true;
    CHECK_EVENTUALLY(round_now->drained_nodes == (1u << round_now->node_count) - 1);
    CHECK_EVENTUALLY(free_memory() == SEGMENT);
    const char *why;
    for (int64_t deadline = test_now_ms() + PATIENCE_MS; !ledger_is_balanced(&why); test_sleep_ms(20))
        if (test_now_ms() > deadline)
            FAIL("%s", why);
}

static void keep_session(void *is_open) {
    ledger_watch_log();
    fmq_transport *transport = SHMEM("shm-segment-size", test_format("%d", SEGMENT));
    *(_Atomic bool *)is_open = true;
    while (!round_now->is_over)
        test_sleep_ms(2);
    CHECK_OK(try_allocation(transport, SEGMENT, PATIENCE_MS));
    fmq_transport_free(transport);
}

CASE(random_topologies_keep_a_clean_ledger, SHMEM_ONLY, .kills = true, .timeout_s = 300, .labels = "faults") {
    uint64_t seed = setting("FMQ_SEED", 1), wanted = setting("FMQ_KILLS", 240), kills = 0, messages = 0;
    _Atomic bool *is_open = child_shared(1);
    for (; kills < wanted; seed++) {
        printf("seed %llu, after %llu kills\n", (unsigned long long)seed, (unsigned long long)kills);
        state = seed;
        draw_topology(round_now = child_shared(sizeof *round_now));
        ledger_watch_log();
        *is_open = false;
        pid_t keeper = child_start(keep_session, is_open);
        CHECK_EVENTUALLY(*is_open);
        for (unsigned node = 0; node < round_now->node_count; node++)
            start_node(node);
        for (uint64_t end = kills + KILLS_PER_ROUND; kills < end;)
            kills += disturb();
        audit();
        round_now->is_over = true;
        for (unsigned node = 0; node < round_now->node_count; node++)
            child_join(pids[node]);
        child_join(keeper);
        CHECK_EQ(test_shm_file_count(), 0);
        messages += round_now->next_id;
        munmap(round_now, sizeof *round_now);
    }
    printf("clean: %llu kills, %llu messages\n", (unsigned long long)kills, (unsigned long long)messages);
}
