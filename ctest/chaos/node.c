// One process of the topology. It sends new, shared, forwarded and region messages, and keeps some for a while.

#include "chaos.h"

#include <stdatomic.h>

enum { BLOCKS = 32, BLOCK_SIZE = 2 * KIB, KEPT = 8, BURST = 16, REPLY_PATIENCE_MS = 100 };

static const char *const SOCKET_TYPES[PATTERNS][2] = {
    [PUSH_PULL] = {"push", "pull"}, [PAIR] = {"pair", "pair"},  [PUB_SUB] = {"pub", "sub"},
    [XPUB_XSUB] = {"xpub", "xsub"}, [REQ_REP] = {"req", "rep"}, [DEALER_ROUTER] = {"dealer", "router"},
};

struct body {
    fmq_message *message;
    uint64_t seed;
};

struct end {
    unsigned edge;
    bool sends;
    fmq_channel *channel;
    int64_t asked_at_ms; // Of a req that awaits its reply, or 0.
};

static struct life life;
static fmq_transport *transport;
static fmq_region *region;
static fmq_parts *received;
static _Atomic bool is_out[BLOCKS];
static struct body kept[KEPT];

static uint64_t below(uint64_t bound) {
    return random_below(&life.seed, bound);
}

static void acknowledge(const fmq_block *blocks, size_t count, void *unused) {
    for (size_t i = 0; i < count && !unused; i++)
        if (!atomic_exchange((_Atomic bool *)blocks[i].hint, false))
            FAIL("a block was acknowledged twice");
}

static void open_end(struct end *end) {
    const struct edge *edge = &round_now->edges[end->edge];
    // Not test_format, whose texts are never freed: a req is opened anew many times, and the soak watches the heap.
    char name[16], size[16], address[32];
    snprintf(name, sizeof name, "edge%u", end->edge);
    snprintf(size, sizeof size, "%u", edge->queue_size);
    snprintf(address, sizeof address, "ipc://%s", name);
    CHECK_OK(fmq_channel_new(transport, name, SOCKET_TYPES[edge->pattern][!end->sends], &end->channel));
    CHECK_OK(fmq_channel_set(end->channel, "sndBufSize", size));
    CHECK_OK(fmq_channel_set(end->channel, "rcvBufSize", size));
    CHECK_OK(fmq_channel_set(end->channel, "linger", "0"));
    bool binds = end->sends == edge->sender_binds;
    CHECK_OK((binds ? fmq_channel_bind : fmq_channel_connect)(end->channel, address));
    if (edge->pattern == XPUB_XSUB && !end->sends)
        SEND_TEXTS(end->channel, "\1");
    end->asked_at_ms = 0;
}

// False if there is no memory now.
static bool make_body(struct body *body) {
    static const size_t limits[] = {100, KIB, KIB, 8 * KIB, 8 * KIB, 100 * KIB};
    struct body *old = &kept[below(KEPT)];
    size_t block = below(BLOCKS);
    body->seed = below(UINT64_MAX);
    if (below(3) == 0 && fmq_message_size(old->message) > 0) {
        body->seed = old->seed;
        CHECK_OK((below(2) ? fmq_message_share(body->message, old->message)
                           : fmq_message_move(body->message, old->message)));
        return true;
    }
    if (below(4) == 0 && !atomic_exchange(&is_out[block], true)) {
        char *data = (char *)fmq_region_data(region) + block * BLOCK_SIZE;
        CHECK_OK(fmq_message_wrap_block(body->message, region, data, BLOCK_SIZE, &is_out[block]));
    } else if (fmq_message_allocate(body->message, transport, 1 + below(limits[below(COUNT(limits))]), 0, 0) !=
               FMQ_OK) {
        return false;
    }
    if (below(8) == 0)
        CHECK_OK(fmq_message_shrink(body->message, 1 + below(fmq_message_size(body->message))));
    pattern_fill(fmq_message_data(body->message), fmq_message_size(body->message), body->seed);
    return true;
}

static bool send_one(struct end *end) {
    fmq_message *parts[] = {empty_message(), empty_message(), empty_message()};
    struct header header = {.edge = end->edge, .life = life.number, .part_count = 1 + below(3)};
    struct body body = {.message = parts[1]};
    bool is_sent = make_body(&body) && fmq_message_allocate(parts[0], transport, sizeof header, 0, 0) == FMQ_OK &&
                   ledger_open(&header);
    if (is_sent) {
        header.body_seed = body.seed, header.body_size = fmq_message_size(body.message);
        memcpy(fmq_message_data(parts[0]), &header, sizeof header);
        if (header.part_count == 3)
            CHECK_OK(fmq_message_share(parts[2], parts[1]));
        fmq_result result = fmq_channel_send_parts(end->channel, parts, header.part_count, 0);
        CHECK(result == FMQ_OK || result == FMQ_TIMEOUT);
        if ((is_sent = result == FMQ_OK))
            ledger_sent(&header);
    }
    for (size_t i = 0; i < COUNT(parts); i++)
        fmq_message_free(parts[i]);
    return is_sent;
}

static bool try_receive(fmq_channel *channel) {
    fmq_result result = fmq_channel_receive_parts(channel, received, 0);
    CHECK(result == FMQ_OK || result == FMQ_TIMEOUT);
    return result == FMQ_OK;
}

static bool act_as_sender(struct end *end) {
    enum pattern pattern = round_now->edges[end->edge].pattern;
    if (end->asked_at_ms && try_receive(end->channel)) {
        end->asked_at_ms = 0;
    } else if (end->asked_at_ms && test_now_ms() > end->asked_at_ms + REPLY_PATIENCE_MS) {
        // As in ZeroMQ, a req whose server died must be opened anew.
        fmq_channel_free(end->channel);
        open_end(end);
    }
    if (end->asked_at_ms || round_now->is_draining || !send_one(end))
        return false;
    if (pattern == REQ_REP)
        end->asked_at_ms = test_now_ms();
    return true;
}

// A tiny request that came while there was no memory lies on the heap, and needs memory to go back.
static void reply(fmq_channel *channel, fmq_message *request) {
    fmq_result result = fmq_channel_send(channel, request, 0);
    if (result == FMQ_TIMEOUT) {
        CHECK_OK(fmq_message_clear(request));
        result = fmq_channel_send(channel, request, 0);
    }
    CHECK_OK(result);
}

static bool act_as_receiver(struct end *end) {
    enum pattern pattern = round_now->edges[end->edge].pattern;
    if (!try_receive(end->channel))
        return false;
    size_t identity = pattern == DEALER_ROUTER, count = fmq_parts_count(received) - identity;
    fmq_message *const *parts = fmq_parts_messages(received) + identity;
    struct header header = ledger_received(life.node, end->edge, parts, count);
    if (count > 1) {
        struct body *place = &kept[below(KEPT)];
        if (fmq_message_size(place->message) > 0)
            CHECK_PATTERN(place->message, fmq_message_size(place->message), place->seed);
        CHECK_OK(fmq_message_move(place->message, parts[1]));
        place->seed = header.body_seed;
    }
    if (pattern == REQ_REP)
        reply(end->channel, parts[0]);
    return true;
}

// Lets go of everything, and says whether all its own blocks are back.
static bool drain(void) {
    CHECK_OK(fmq_parts_clear(received));
    for (size_t i = 0; i < KEPT; i++)
        CHECK_OK(fmq_message_clear(kept[i].message));
    for (size_t i = 0; i < BLOCKS; i++)
        if (is_out[i])
            return false;
    return true;
}

void node_run(void *argument) {
    life = *(struct life *)argument;
    ledger_watch_log();
    transport = test_transport();
    CHECK_OK(fmq_region_new(transport, BLOCKS * BLOCK_SIZE, NULL, acknowledge, NULL, &region));
    CHECK_OK(fmq_parts_new(&received));
    for (size_t i = 0; i < KEPT; i++)
        kept[i].message = empty_message();
    struct end ends[MAX_EDGES];
    size_t end_count = 0;
    for (unsigned edge = 0; edge < round_now->edge_count; edge++) {
        ends[end_count] = (struct end){.edge = edge, .sends = round_now->edges[edge].senders >> life.node & 1};
        if (ends[end_count].sends || round_now->edges[edge].receivers >> life.node & 1)
            open_end(&ends[end_count++]);
    }

    while (!round_now->is_over) {
        bool is_busy = false;
        for (size_t i = 0; i < end_count; i++)
            for (size_t turn = 0; turn < BURST && (ends[i].sends ? act_as_sender : act_as_receiver)(&ends[i]); turn++)
                is_busy = true;
        if (round_now->is_draining && drain())
            round_now->drained_nodes |= 1u << life.node;
        if (!is_busy || below(16) == 0)
            usleep(200);
    }

    for (size_t i = 0; i < end_count; i++)
        fmq_channel_free(ends[i].channel);
    drain();
    fmq_region_free(region), fmq_transport_free(transport);
}
