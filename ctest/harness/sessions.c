#include "sessions.h"

#include <fcntl.h>

fmq_result shmem_try(const char *const *settings, fmq_transport **out) {
    fmq_config *config = test_config();
    for (; *settings; settings += 2)
        CHECK_OK(fmq_config_set_string(config, settings[0], settings[1]));
    fmq_result result = fmq_transport_new("shmem", config, out);
    fmq_config_free(config);
    return result;
}

fmq_transport *shmem_with(const char *const *settings) {
    fmq_transport *transport;
    CHECK_OK(shmem_try(settings, &transport));
    return transport;
}

uint64_t free_memory(void) {
    uint64_t bytes;
    CHECK_OK(fmq_session_free_memory(test_shmid(), 0, &bytes));
    return bytes;
}

bool is_session_locked(void) {
    int file = open(test_format("/dev/shm/fmq_%08x_control", test_shmid()), O_RDWR);
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    CHECK_EQ(fcntl(file, F_OFD_GETLK, &lock), 0);
    close(file);
    return lock.l_type != F_UNLCK;
}

fmq_result try_allocation(const fmq_transport *transport, size_t size, int32_t timeout_ms) {
    fmq_message *message = empty_message();
    fmq_result result = fmq_message_allocate(message, transport, size, 0, timeout_ms);
    fmq_message_free(message);
    return result;
}

void ledger_acknowledge(const fmq_block *blocks, size_t count, void *user) {
    struct ledger *ledger = user;
    for (size_t i = 0; i < count; i++) {
        ledger->times[(uintptr_t)blocks[i].hint]++;
        ledger->total++;
    }
}

void send_blocks(fmq_channel *channel, const fmq_region *region, size_t count, uint64_t seed) {
    for (uintptr_t number = 0; number < count; number++) {
        char *block = (char *)fmq_region_data(region) + number * KIB;
        pattern_fill(block, KIB, seed + number);
        fmq_message *message;
        CHECK_OK(fmq_message_new_block(region, block, KIB, (void *)number, &message));
        send_and_free(channel, message);
    }
}
