// The libfmq end of test_pyzmq.py. It sends back what it receives, up to a message that ends with the part "stop".
//
//     interop-echo <type> <address>                     on one channel
//     interop-echo <type> <address> <type> <address>    from one channel to another
//
// It prints each channel's address once that is bound (@) or connected (+).

#include <fmq.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 10000 };

static void check(fmq_result result) {
    if (result != FMQ_OK) {
        fprintf(stderr, "%s\n", fmq_last_error());
        exit(EXIT_FAILURE);
    }
}

static fmq_channel *open_channel(const fmq_transport *transport, char **arguments) {
    fmq_channel *channel;
    check(fmq_channel_new(transport, "data", arguments[0], &channel));
    check(fmq_channel_set(channel, "sndBufSize", "0"));
    check(fmq_channel_bind(channel, arguments[1]));
    char *address;
    check(fmq_channel_get(channel, "address", &address));
    printf("%s\n", address + 1);
    fflush(stdout);
    fmq_string_free(address);
    return channel;
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 5)
        return EXIT_FAILURE;
    fmq_transport *transport;
    fmq_parts *parts;
    check(fmq_transport_new("zeromq", NULL, &transport));
    check(fmq_parts_new(&parts));
    fmq_channel *in = open_channel(transport, argv + 1), *out = argc == 5 ? open_channel(transport, argv + 3) : in;

    for (bool stops = false; !stops;) {
        check(fmq_channel_receive_parts(in, parts, PATIENCE_MS));
        size_t count = fmq_parts_count(parts);
        const fmq_message *last = fmq_parts_messages(parts)[count - 1];
        stops = fmq_message_size(last) == 4 && memcmp(fmq_message_data(last), "stop", 4) == 0;
        check(fmq_channel_send_parts(out, fmq_parts_messages(parts), count, PATIENCE_MS));
    }
    fmq_parts_free(parts);
    fmq_channel_free(out == in ? NULL : out);
    fmq_channel_free(in);
    fmq_transport_free(transport);
}
