// A user's program: it sends itself one message.

#include <fmq.h>
#include <stdio.h>

int main(void) {
    fmq_transport *transport = NULL;
    fmq_channel *output = NULL, *input = NULL;
    fmq_message *message = NULL;

    bool failed = fmq_transport_new("zeromq", NULL, &transport) || fmq_channel_new(transport, "out", "push", &output) ||
                  fmq_channel_new(transport, "in", "pull", &input) || fmq_channel_bind(output, "inproc://data") ||
                  fmq_channel_connect(input, "inproc://data") ||
                  fmq_message_new_from(transport, "hello", sizeof "hello", &message) ||
                  fmq_channel_send(output, message, 10000) || fmq_channel_receive(input, message, 10000);
    if (failed)
        fprintf(stderr, "%s\n", fmq_last_error());
    else
        printf("libfmq %s carried: %s\n", fmq_version(), (const char *)fmq_message_data(message));

    fmq_message_free(message);
    fmq_channel_free(input);
    fmq_channel_free(output);
    fmq_transport_free(transport);
    return failed;
}
