// Fixtures for the cases on shmem sessions.

#ifndef SESSIONS_H
#define SESSIONS_H

#include "channels.h"

// A shmem transport in the case's session, with further keys and values: SHMEM("shm-segment-size", "1MiB").
#define SHMEM(...) shmem_with((const char *[]){__VA_ARGS__, NULL})
fmq_transport *shmem_with(const char *const *settings);
fmq_result shmem_try(const char *const *settings, fmq_transport **out);

uint64_t free_memory(void); // Of segment 0.
bool is_session_locked(void);
// Whether a message of that size can be made within the timeout.
fmq_result try_allocation(const fmq_transport *transport, size_t size, int32_t timeout_ms);

// Counts how often each block of a region is acknowledged. A block's hint is its number.
enum { LEDGER_BLOCKS = 256 };
struct ledger {
    _Atomic unsigned total, times[LEDGER_BLOCKS];
};
void ledger_acknowledge(const fmq_block *blocks, size_t count, void *ledger);
// Sends the first `count` blocks of 1 KiB, with the patterns `seed`, `seed` + 1 and so on.
void send_blocks(fmq_channel *channel, const fmq_region *region, size_t count, uint64_t seed);

#endif
