// A round of the campaign: a random topology of nodes, and the ledger of what they send and receive.

#ifndef CHAOS_H
#define CHAOS_H

#include "sessions.h"

enum { MAX_NODES = 6, MAX_EDGES = 8, MAX_MESSAGES = 1 << 22, MAX_LIVES = 1024, SEGMENT = 8 * MIB };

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
    uint32_t id, edge, life, part_count;
    uint64_t body_seed, body_size;
};

struct entry {
    _Atomic uint8_t is_sent, edge, received_by;
    _Atomic uint16_t life;
};

// It lies in memory that all processes of the round share. A life is one process of one node.
struct round {
    unsigned node_count, edge_count;
    struct edge edges[MAX_EDGES];

    _Atomic bool is_draining, is_over;
    _Atomic unsigned lives, drained_nodes;
    _Atomic bool has_died[MAX_LIVES];
    _Atomic uint32_t next_id, newest_id[MAX_EDGES];
    _Atomic uint64_t logged_drops[MAX_EDGES];
    _Atomic unsigned receiver_kills[MAX_EDGES];
    // A process was killed while it held the session lock, and may have dropped messages and not yet logged that.
    bool may_lack_log;
    struct entry entries[MAX_MESSAGES];
};

extern struct round *round_now;

uint64_t random_below(uint64_t *state, uint64_t bound);

// ---- ledger.c

// Gives the header its id. False if the ledger is full.
bool ledger_open(struct header *header);
void ledger_sent(const struct header *header);
// Checks a message: whole, not seen before, and in order.
struct header ledger_received(unsigned node, unsigned edge, fmq_message *const *parts, size_t count);
void ledger_watch_log(void);
// Whether all that was pushed has arrived, but for what a death excuses. If not, `why` says what is missing.
bool ledger_is_balanced(const char **why);

// ---- node.c

struct life {
    unsigned node, number;
    uint64_t seed;
};

void node_run(void *life);

#endif
