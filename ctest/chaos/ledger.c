#include "chaos.h"

#include <inttypes.h>
#include <stdatomic.h>

struct round *round_now;

uint64_t random_below(uint64_t *state, uint64_t bound) {
    uint64_t value = *state += 0x9e3779b97f4a7c15u;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return (value ^ value >> 31) % bound;
}

static struct entry *entry_of(uint64_t id) {
    return &round_now->entries[id % ENTRIES];
}

bool ledger_open(struct header *header) {
    if (round_now->next_id - round_now->audited_id >= SPELL_MESSAGES - MAX_NODES)
        return false;
    header->id = ++round_now->next_id;
    entry_of(header->id)->edge = header->edge;
    entry_of(header->id)->life = header->life;
    return true;
}

void ledger_sent(const struct header *header) {
    entry_of(header->id)->is_sent = true;
}

static void check_order(const struct header *header) {
    static uint64_t last_id[MAX_EDGES][MAX_LIVES];
    const struct edge *edge = &round_now->edges[header->edge];
    bool may_be_adopted = edge->pattern == PUSH_PULL && __builtin_popcount(edge->receivers) > 1 &&
                          round_now->receiver_kills[header->edge] > 0;
    uint64_t *last = &last_id[header->edge][header->life];
    if (header->id < *last && !may_be_adopted)
        FAIL("edge %u: message %" PRIu64 " came after %" PRIu64, header->edge, header->id, *last);
    *last = header->id;
}

struct header ledger_received(unsigned node, unsigned edge, fmq_message *const *parts, size_t count) {
    CHECK_EQ(fmq_message_size(parts[0]), sizeof(struct header));
    struct header header = *(struct header *)fmq_message_data(parts[0]);
    CHECK(header.id <= round_now->next_id && header.edge == edge && header.part_count == count);
    struct entry *entry = entry_of(header.id);
    uint8_t earlier = atomic_fetch_or(&entry->received_by, 1 << node);
    enum pattern pattern = round_now->edges[edge].pattern;
    if (pattern == PUB_SUB || pattern == XPUB_XSUB ? earlier & 1 << node : earlier)
        FAIL("edge %u: message %" PRIu64 " came twice", edge, header.id);
    CHECK(entry->edge == edge && entry->life == header.life);
    for (size_t i = 1; i < count; i++)
        CHECK_PATTERN(parts[i], header.body_size, header.body_seed);
    check_order(&header);
    if (header.id > round_now->newest_id[edge])
        round_now->newest_id[edge] = header.id;
    return header;
}

static void count_drops(uint32_t severity, const char *file, uint32_t line, const char *function, const char *text,
                        void *user) {
    (void)severity, (void)file, (void)line, (void)function, (void)user;
    unsigned edge, count;
    int end = 0;
    if (sscanf(text, "edge%u: %u queued messages are dropped%n", &edge, &count, &end) == 2 && end > 0)
        round_now->logged_drops[edge] += count;
}

void ledger_watch_log(void) {
    CHECK_OK(fmq_log_set_callback(count_drops, NULL, FMQ_SEVERITY_ERROR, false));
}

bool ledger_is_balanced(const char **why) {
    uint64_t from_living[MAX_EDGES] = {0}, from_dead[MAX_EDGES] = {0};
    for (uint64_t id = round_now->audited_id + 1; id <= round_now->next_id; id++) {
        const struct entry *entry = entry_of(id);
        if (entry->is_sent && !entry->received_by)
            (round_now->has_died[entry->life] ? from_dead : from_living)[entry->edge]++;
    }
    for (unsigned edge = 0; edge < round_now->edge_count; edge++) {
        // A receiver may die with one message that it has taken and not yet entered.
        unsigned kills = round_now->receiver_kills[edge] - round_now->audited_kills[edge];
        uint64_t logged = round_now->may_lack_log ? from_dead[edge] : round_now->logged_drops[edge];
        uint64_t unlogged = from_living[edge] + (from_dead[edge] > logged ? from_dead[edge] - logged : 0);
        if (round_now->edges[edge].pattern == PUSH_PULL && unlogged > kills) {
            *why = test_format("edge %u lost %llu messages, with %u deaths of its receivers", edge,
                               (unsigned long long)unlogged, kills);
            return false;
        }
    }
    return true;
}

void ledger_turn_page(void) {
    // Frees the entries of the spell before the last.
    while (round_now->cleared_id < round_now->audited_id)
        *entry_of(++round_now->cleared_id) = (struct entry){0};
    round_now->audited_id = round_now->next_id;
    round_now->may_lack_log = false;
    for (unsigned edge = 0; edge < round_now->edge_count; edge++) {
        round_now->audited_kills[edge] = round_now->receiver_kills[edge];
        round_now->logged_drops[edge] = 0;
    }
}
