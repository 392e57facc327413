// A round of the campaign: a random topology of nodes, and the ledger of what they send and receive.

#ifndef CHAOS_H
#define CHAOS_H

#include "sessions.h"

enum { MAX_NODES = 6, MAX_EDGES = 8, MAX_LIVES = 100 * MAX_NODES, SEGMENT = 8 * MIB };
// A spell is the time between two audits. The ledger is a ring, which holds this spell's messages and the last one's.
enum { SPELL_MESSAGES = 1 << 21, ENTRIES = 2 * SPELL_MESSAGES };

enum pattern { PUSH_PULL, PAIR, PUB_SUB, XPUB_XSUB, REQ_REP, DEALER_ROUTER, PATTERNS };

// One address. The nodes at each end are a bit mask, and the end that binds has one node.
struct edge {
    enum pattern pattern;
    unsigned senders, receivers;
    bool sender_binds;
    unsigned queue_size;
};

// The first part of each message. Its other parts all hold the pattern `body_seed`.
struct header {
    uint32_t edge, life, part_count;
    uint64_t id, body_seed, body_size;
};

struct entry {
    _Atomic uint8_t is_sent, edge, received_by;
    _Atomic uint16_t life;
};

// It lies in memory that all processes of the round share. A life is one process of one node.
struct round {
    unsigned node_count, edge_count;
    unsigned spared_nodes; // The first so many are never killed.
    struct edge edges[MAX_EDGES];

    _Atomic bool is_open, is_draining, is_over;
    unsigned starts[MAX_NODES];
    _Atomic unsigned drained_nodes;
    _Atomic bool has_died[MAX_LIVES];
    _Atomic uint64_t next_id, audited_id, cleared_id, newest_id[MAX_EDGES];
    _Atomic uint64_t logged_drops[MAX_EDGES];
    _Atomic unsigned receiver_kills[MAX_EDGES];
    unsigned audited_kills[MAX_EDGES];
    // A process was killed while it held the session lock, and may have dropped messages and not yet logged that.
    bool may_lack_log;
    struct entry entries[ENTRIES];
};

extern struct round *round_now;

uint64_t random_below(uint64_t *state, uint64_t bound);

// ---- round.c

uint64_t setting(const char *name, uint64_t otherwise); // From the environment.
void round_start(void (*lay_out)(struct round *, uint64_t *state), uint64_t seed);
// Disturbs the round for a while, drains it and audits it. Returns how many processes it killed.
unsigned round_run_spell(void);
pid_t round_keeper(void); // It has no channel, and repairs the session like any member.
pid_t round_process(unsigned node);
uint64_t round_end(void); // Returns how many messages were made.

// ---- ledger.c

// Gives the header its id. False if the ledger is full.
bool ledger_open(struct header *header);
void ledger_sent(const struct header *header);
// Checks a message: whole, not seen before, and in order.
struct header ledger_received(unsigned node, unsigned edge, fmq_message *const *parts, size_t count);
void ledger_watch_log(void);
// Whether all that was pushed has arrived, but for what a death excuses. If not, `why` says what is missing.
bool ledger_is_balanced(const char **why);
// Starts a spell. No death of an earlier one excuses a loss in it.
void ledger_turn_page(void);

// ---- node.c

struct life {
    unsigned node, number;
    uint64_t seed;
};

void node_run(void *life);

#endif
