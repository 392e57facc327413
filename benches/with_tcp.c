// library.h on a plain TCP connection over loopback, with the system's buffer sizes and congestion control.
//
// Each end reuses one buffer, which stays in the cache, and spins on calls that do not block. That is about twice as
// fast as blocking calls, which spend their time on waking each other.

#include "library.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct channel {
    int socket;
    uint64_t *buffer;
} only_channel;

void library_open(const char *transport, const char *session) {
    (void)transport, (void)session;
}

struct channel *library_channel(const char *socket_type, bool binds, const char *text) {
    (void)socket_type;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    address.sin_port = htons(atoi(strrchr(text, ':') + 1));
    int opened = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
        fail("cannot open a socket");
    if (binds && (bind(opened, (struct sockaddr *)&address, sizeof address) || listen(opened, 1)))
        fail("cannot bind");
    while (!binds && connect(opened, (struct sockaddr *)&address, sizeof address))
        usleep(1000);
    only_channel.socket = binds ? accept(opened, NULL, NULL) : opened;
    return &only_channel;
}

void library_close(void) {
    free(only_channel.buffer);
}

static uint64_t *buffer_of(struct channel *channel, size_t size) {
    if (!channel->buffer)
        channel->buffer = memset(malloc(size), 1, size);
    return channel->buffer;
}

// Sends or receives the whole buffer, and returns it.
static uint64_t *transfer(struct channel *channel, size_t size, bool sends) {
    for (char *next = (char *)buffer_of(channel, size), *end = next + size; next < end;) {
        ssize_t count = sends ? send(channel->socket, next, end - next, MSG_DONTWAIT)
                              : recv(channel->socket, next, end - next, MSG_DONTWAIT);
        if (count > 0)
            next += count;
        else if (count == 0 || errno != EAGAIN)
            fail("the connection has ended");
    }
    return channel->buffer;
}

void send_one(struct channel *channel, size_t size, uint64_t number) {
    *buffer_of(channel, size) = number;
    transfer(channel, size, true);
}

void send_filled(struct channel *channel, size_t size, uint64_t number) {
    fill(buffer_of(channel, size), size, number);
    transfer(channel, size, true);
}

uint64_t receive_one(struct channel *channel, size_t size) {
    return *transfer(channel, size, false);
}

uint64_t receive_filled(struct channel *channel, size_t size) {
    return number_in_each_word(transfer(channel, size, false), size);
}
