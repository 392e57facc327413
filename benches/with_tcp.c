// library.h on a plain TCP connection over loopback: each end reuses one buffer, and makes blocking calls.

#include "library.h"

#include <arpa/inet.h>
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

void send_one(struct channel *channel, size_t size, uint64_t number) {
    *buffer_of(channel, size) = number;
    if (send(channel->socket, channel->buffer, size, 0) != (ssize_t)size)
        fail("cannot send");
}

uint64_t receive_one(struct channel *channel, size_t size) {
    if (recv(channel->socket, buffer_of(channel, size), size, MSG_WAITALL) != (ssize_t)size)
        fail("cannot receive");
    return *channel->buffer;
}
