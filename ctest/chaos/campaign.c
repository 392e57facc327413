// Kills, pauses and restarts the processes of random topologies, and audits each round.
//
// FMQ_SEED chooses the campaign, and FMQ_KILLS its length. `make chaos` runs a long one.

#include "chaos.h"

static void draw_topology(struct round *round, uint64_t *state) {
    round->node_count = 3 + random_below(state, MAX_NODES - 2);
    round->edge_count = 3 + random_below(state, MAX_EDGES - 2);
    for (struct edge *edge = round->edges; edge < round->edges + round->edge_count; edge++) {
        edge->pattern = random_below(state, 2) ? PUSH_PULL : random_below(state, PATTERNS);
        edge->sender_binds = random_below(state, 2);
        edge->queue_size = 1 + random_below(state, random_below(state, 2) ? 4 : 100);
        unsigned binder = random_below(state, round->node_count), connectors = 0;
        for (unsigned count = edge->pattern == PAIR ? 1 : 1 + random_below(state, 3); count > 0; count--)
            connectors |= 1u << (binder + 1 + random_below(state, round->node_count - 1)) % round->node_count;
        edge->senders = edge->sender_binds ? 1u << binder : connectors;
        edge->receivers = edge->sender_binds ? connectors : 1u << binder;
    }
}

CASE(random_topologies_keep_a_clean_ledger, SHMEM_ONLY, .kills = true, .timeout_s = 300, .labels = "faults") {
    uint64_t seed = setting("FMQ_SEED", 1), wanted = setting("FMQ_KILLS", 240), kills = 0, messages = 0;
    for (; kills < wanted; seed++) {
        printf("seed %llu, after %llu kills\n", (unsigned long long)seed, (unsigned long long)kills);
        round_start(draw_topology, seed);
        kills += round_run_spell();
        messages += round_end();
    }
    printf("clean: %llu kills, %llu messages\n", (unsigned long long)kills, (unsigned long long)messages);
}
