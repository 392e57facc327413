// One channel that a test drives by lines on its standard input. nodes.py is the other end.
//
//     directory-node <transport> <socket type> [<option>=<value>...]
//
// The answer to the Nth line is "answer N: ", and then "ok" with any values, or the error's text.

#include <fmq.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SEND_TIMEOUT_MS = 30000 };

static fmq_transport *transport;
static fmq_channel *channel;

static fmq_result send_numbers(uint32_t first, uint32_t count) {
    fmq_result result = FMQ_OK;
    for (uint32_t number = first; number < first + count && result == FMQ_OK; number++) {
        fmq_message *message = NULL;
        result = fmq_message_new_from(transport, &number, sizeof number, &message);
        result = result == FMQ_OK ? fmq_channel_send(channel, message, SEND_TIMEOUT_MS) : result;
        fmq_message_free(message);
    }
    return result;
}

// Ends early if a message does not come in time.
static fmq_result receive_numbers(uint32_t count, uint32_t timeout_ms, FILE *values) {
    fmq_message *message = NULL;
    fmq_result result = fmq_message_new_empty(&message);
    while (count-- > 0 && result == FMQ_OK) {
        result = fmq_channel_receive(channel, message, (int32_t)timeout_ms);
        if (result == FMQ_OK)
            fprintf(values, " %" PRIu32, *(const uint32_t *)fmq_message_data(message));
    }
    fmq_message_free(message);
    return result == FMQ_TIMEOUT ? FMQ_OK : result;
}

// The child frees what it has inherited, and then outlives its parent.
static void fork_a_child(FILE *values) {
    pid_t child = fork();
    if (child == 0) {
        fmq_channel_free(channel);
        fmq_transport_free(transport);
        dprintf(STDOUT_FILENO, "the child waits\n");
        pause();
    }
    fprintf(values, " %d", child);
}

static fmq_result obey(const char *line, FILE *values) {
    uint32_t first, second;
    if (strncmp(line, "attach ", 7) == 0)
        return fmq_channel_bind(channel, line + 7);
    uint64_t lost;
    if (strncmp(line, "drop ", 5) == 0)
        return fmq_channel_detach(channel, line + 5, &lost);
    if (sscanf(line, "send %" SCNu32 " %" SCNu32, &first, &second) == 2)
        return send_numbers(first, second);
    if (sscanf(line, "receive %" SCNu32 " %" SCNu32, &first, &second) == 2)
        return receive_numbers(first, second, values);
    if (strcmp(line, "close") == 0)
        return fmq_channel_close(channel);
    if (strcmp(line, "peers") == 0)
        fprintf(values, " %zu", fmq_channel_peer_count(channel));
    else if (strcmp(line, "fork") == 0)
        fork_a_child(values);
    else
        abort();
    return FMQ_OK;
}

static fmq_result open_channel(int argc, char **argv) {
    fmq_config *config = NULL;
    fmq_result result = fmq_config_new(&config);
    for (int at = 3; at < argc && result == FMQ_OK; at++) {
        const char *key = strsep(&argv[at], "=");
        result = fmq_config_set_string(config, key, argv[at]);
    }
    result = result == FMQ_OK ? fmq_transport_new(argv[1], config, &transport) : result;
    fmq_config_free(config);
    return result == FMQ_OK ? fmq_channel_new(transport, "data", argv[2], &channel) : result;
}

int main(int argc, char **argv) {
    if (argc < 3 || open_channel(argc, argv) != FMQ_OK) {
        fprintf(stderr, "%s\n", fmq_last_error());
        return EXIT_FAILURE;
    }
    char line[4096];
    for (unsigned number = 1; fgets(line, sizeof line, stdin); number++) {
        line[strcspn(line, "\n")] = '\0';
        char *text;
        size_t size;
        FILE *values = open_memstream(&text, &size);
        fmq_result result = obey(line, values);
        fclose(values);
        dprintf(STDOUT_FILENO, "answer %u: %s%s\n", number, result == FMQ_OK ? "ok" : fmq_last_error(), text);
        free(text);
    }
    fmq_channel_free(channel);
    fmq_transport_free(transport);
}
