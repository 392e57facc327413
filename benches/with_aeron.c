// library.h on Aeron's C client, over IPC: an exclusive publication that claims in place, and a spinning poll of its
// image. The binding process holds the driver, on one thread that idles for 100 us.

#include "library.h"

#include <aeronc.h>
#include <aeronmd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct channel {
    aeron_exclusive_publication_t *publication;
    aeron_image_t *image;
} only_channel;

static aeron_driver_context_t *driver_context;
static aeron_driver_t *driver;
static aeron_context_t *context;
static aeron_t *client;

static int check(int result) {
    if (result < 0)
        fail(aeron_errmsg());
    return result;
}

void library_open(const char *transport, const char *session) {
    (void)transport;
    char folder[100];
    snprintf(folder, sizeof folder, "/dev/shm/%s", session);
    setenv(AERON_DIR_ENV_VAR, folder, true);
    setenv(AERON_DIR_DELETE_ON_SHUTDOWN_ENV_VAR, "true", true);
    setenv(AERON_THREADING_MODE_ENV_VAR, "SHARED", true);
    setenv(AERON_SHARED_IDLE_STRATEGY_ENV_VAR, "sleep-ns", true);
    setenv(AERON_SHARED_IDLE_STRATEGY_ENV_INIT_ARGS_VAR, "100us", true);
}

// The other process may close the driver first, and the default handler then ends this one.
static void ignore(void *user, int code, const char *text) {
    (void)user, (void)code, (void)text;
}

struct channel *library_channel(const char *socket_type, bool bind, const char *address) {
    (void)address;
    if (bind) {
        check(aeron_driver_context_init(&driver_context));
        check(aeron_driver_init(&driver, driver_context));
        check(aeron_driver_start(driver, false));
    }
    check(aeron_context_init(&context));
    check(aeron_context_set_error_handler(context, ignore, NULL));
    check(aeron_init(&client, context));
    check(aeron_start(client));
    if (strcmp(socket_type, "pull") != 0) {
        aeron_async_add_exclusive_publication_t *adding;
        check(aeron_async_add_exclusive_publication(&adding, client, "aeron:ipc", 1 + bind));
        while (!check(aeron_async_add_exclusive_publication_poll(&only_channel.publication, adding)))
            sched_yield();
    }
    if (strcmp(socket_type, "push") != 0) {
        aeron_async_add_subscription_t *adding;
        aeron_subscription_t *subscription;
        check(aeron_async_add_subscription(&adding, client, "aeron:ipc", 1 + !bind, NULL, NULL, NULL, NULL));
        while (!check(aeron_async_add_subscription_poll(&subscription, adding)))
            sched_yield();
        while (!(only_channel.image = aeron_subscription_image_at_index(subscription, 0)))
            sched_yield();
    }
    return &only_channel;
}

void library_close(void) {
    aeron_close(client);
    aeron_context_close(context);
    if (driver) {
        aeron_driver_close(driver);
        aeron_driver_context_close(driver_context);
    }
}

void send_one(struct channel *channel, size_t size, uint64_t number) {
    aeron_buffer_claim_t claim;
    for (int64_t result; (result = aeron_exclusive_publication_try_claim(channel->publication, size, &claim)) < 0;)
        if (result <= AERON_PUBLICATION_CLOSED)
            fail(aeron_errmsg());
    memcpy(claim.data, &number, sizeof number);
    aeron_buffer_claim_commit(&claim);
}

struct reading {
    size_t size;
    uint64_t *next;
};

static void read_fragment(void *user, const uint8_t *data, size_t size, aeron_header_t *header) {
    (void)header;
    struct reading *reading = user;
    if (size != reading->size)
        fail("a message has the wrong size");
    memcpy(reading->next++, data, sizeof *reading->next);
}

static size_t receive_up_to(size_t limit, struct channel *channel, size_t size, uint64_t *numbers) {
    struct reading reading = {size, numbers};
    while (reading.next == numbers)
        check(aeron_image_poll(channel->image, read_fragment, &reading, limit));
    return reading.next - numbers;
}

uint64_t receive_one(struct channel *channel, size_t size) {
    uint64_t number;
    receive_up_to(1, channel, size, &number);
    return number;
}

size_t receive_batch(struct channel *channel, size_t size, uint64_t numbers[BATCH_SIZE]) {
    return receive_up_to(BATCH_SIZE, channel, size, numbers);
}
