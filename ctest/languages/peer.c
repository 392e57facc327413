// The peer in C: see CMakeLists.txt and exchange.sh.

#include <fmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 20000, PARTS = 7, FIRST_OF_MULTIPART = 4 };
static const size_t SIZES[PARTS] = {0, 1, 63, 1048579, 8, 0, 4096};

static void require(bool condition, const char *cause) {
    if (!condition) {
        fprintf(stderr, "peer in C: %s\n", cause);
        exit(EXIT_FAILURE);
    }
}

static void check(fmq_result result) {
    require(result == FMQ_OK, fmq_last_error());
}

static void send_all(fmq_channel *channel, fmq_message **parts) {
    for (size_t n = 0; n < PARTS; n++) {
        check(fmq_message_allocate(parts[n], fmq_channel_transport(channel), SIZES[n], 0, PATIENCE_MS));
        uint8_t *bytes = fmq_message_data(parts[n]);
        for (size_t i = 0; i < SIZES[n]; i++)
            bytes[i] = (i + n) % 251;
        if (n < FIRST_OF_MULTIPART)
            check(fmq_channel_send(channel, parts[n], PATIENCE_MS));
    }
    check(fmq_channel_send_parts(channel, parts + FIRST_OF_MULTIPART, PARTS - FIRST_OF_MULTIPART, PATIENCE_MS));
    check(fmq_channel_receive(channel, parts[0], PATIENCE_MS));
}

static void receive_all(fmq_channel *channel, fmq_message *part) {
    for (size_t n = 0; n < PARTS; n++) {
        check(fmq_channel_receive(channel, part, PATIENCE_MS));
        require(fmq_message_has_more(part) == (n >= FIRST_OF_MULTIPART && n + 1 < PARTS), "wrong number of parts");
        require(fmq_message_size(part) == SIZES[n], "wrong size");
        const uint8_t *bytes = fmq_message_data(part);
        for (size_t i = 0; i < SIZES[n]; i++)
            require(bytes[i] == (i + n) % 251, "wrong bytes");
    }
    check(fmq_message_clear(part));
    check(fmq_channel_send(channel, part, PATIENCE_MS));
}

int main(int argc, char **argv) {
    require(argc == 4, "usage: send|receive <transport> <session>");
    char address[100];
    snprintf(address, sizeof address, "ipc://@%s", argv[3]);
    fmq_config *config;
    fmq_transport *transport;
    fmq_channel *channel;
    fmq_message *parts[PARTS];
    check(fmq_config_new(&config));
    check(fmq_config_set_string(config, "session", argv[3]));
    check(fmq_transport_new(argv[2], config, &transport));
    check(fmq_channel_new(transport, "peer", "pair", &channel));
    for (size_t n = 0; n < PARTS; n++)
        check(fmq_message_new_empty(&parts[n]));

    if (strcmp(argv[1], "send") == 0) {
        check(fmq_channel_connect(channel, address));
        send_all(channel, parts);
    } else {
        check(fmq_channel_bind(channel, address));
        receive_all(channel, parts[0]);
    }

    for (size_t n = 0; n < PARTS; n++)
        fmq_message_free(parts[n]);
    fmq_channel_free(channel);
    fmq_transport_free(transport);
    fmq_config_free(config);
}
