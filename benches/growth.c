// How time and memory grow with a job: each runs at a usual size and at ten times that. Arguments choose jobs by name.
//
// The figures are the CPU time of all its processes and the peak resident memory of the largest, which change little
// when the machine has other work. In step with the job, both grow tenfold or less.

#define _GNU_SOURCE

#include <fmq.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MUST(call) ((call) == FMQ_OK ? (void)0 : (fprintf(stderr, "%s: %s\n", #call, fmq_last_error()), exit(1)))

enum { KIB = 1 << 10, MIB = 1 << 20, PATIENCE_MS = 60000 };

static const char *kind;
static char session[32];

static fmq_transport *open_transport(void) {
    fmq_config *config;
    fmq_transport *transport;
    MUST(fmq_config_new(&config));
    MUST(fmq_config_set_string(config, "session", session));
    MUST(fmq_config_set_string(config, "shm-segment-size", "8GiB"));
    MUST(fmq_transport_new(kind, config, &transport));
    fmq_config_free(config);
    return transport;
}

static void attach(fmq_channel *channel, fmq_result (*method)(fmq_channel *, const char *), size_t number) {
    char address[80];
    snprintf(address, sizeof address, "ipc://@%s-%zu", session, number);
    MUST(method(channel, address));
}

static fmq_channel *open_input(const fmq_transport *transport, size_t number) {
    fmq_channel *channel;
    MUST(fmq_channel_new(transport, "in", "pull", &channel));
    attach(channel, fmq_channel_bind, number);
    return channel;
}

static fmq_channel *open_output(const fmq_transport *transport) {
    fmq_channel *channel;
    MUST(fmq_channel_new(transport, "out", "push", &channel));
    attach(channel, fmq_channel_connect, 0);
    return channel;
}

static fmq_message *filled(const fmq_transport *transport, size_t size) {
    fmq_message *message;
    MUST(fmq_message_new(transport, size, &message));
    memset(fmq_message_data(message), 1, size);
    return message;
}

static void send_one(fmq_channel *output, size_t size) {
    fmq_message *message = filled(fmq_channel_transport(output), size);
    MUST(fmq_channel_send(output, message, PATIENCE_MS));
    fmq_message_free(message);
}

static void receive(fmq_channel *input, size_t count) {
    fmq_message *message;
    MUST(fmq_message_new_empty(&message));
    while (count-- > 0)
        MUST(fmq_channel_receive(input, message, PATIENCE_MS));
    fmq_message_free(message);
}

// ---- The jobs. Each ends with its process, which frees what is left.

static void message_of_mebibytes(size_t size) {
    fmq_transport *transport = open_transport();
    fmq_channel *input = open_input(transport, 0);
    send_one(open_output(transport), size * MIB);
    receive(input, 1);
}

static void message_of_parts(size_t count) {
    fmq_transport *transport = open_transport();
    fmq_channel *input = open_input(transport, 0);
    fmq_message **parts = calloc(count, sizeof *parts);
    for (size_t at = 0; at < count; at++)
        parts[at] = filled(transport, at % 2 ? KIB : 64);
    MUST(fmq_channel_send_parts(open_output(transport), parts, count, PATIENCE_MS));
    receive(input, count);
}

static void senders_to_one_channel(size_t count) {
    fmq_transport *transport = open_transport();
    fmq_channel *input = open_input(transport, 0), **outputs = calloc(count, sizeof *outputs);
    for (size_t at = 0; at < count; at++)
        send_one(outputs[at] = open_output(transport), KIB);
    receive(input, count);
    for (size_t at = 0; at < count; at++)
        fmq_channel_free(outputs[at]);
}

static void addresses_of_one_channel(size_t count) {
    fmq_transport *transport = open_transport();
    fmq_channel *output = open_output(transport), **inputs = calloc(count, sizeof *inputs);
    for (size_t at = 0; at < count; at++)
        inputs[at] = open_input(transport, at);
    for (size_t at = 1; at < count; at++)
        attach(output, fmq_channel_connect, at);
    for (size_t at = 0; at < count; at++)
        send_one(output, KIB);
    for (size_t at = 0; at < count; at++)
        receive(inputs[at], 1);
    fmq_channel_free(output);
}

// They all join, send, and leave once all have been heard.
static void processes_in_a_session(size_t count) {
    int go[2];
    MUST(pipe(go));
    fmq_channel *input = open_input(open_transport(), 0);
    for (size_t at = 0; at < count; at++) {
        if (fork() == 0) {
            fmq_transport *transport = open_transport();
            fmq_channel *output = open_output(transport);
            send_one(output, KIB);
            close(go[1]);
            MUST(read(go[0], &at, 1));
            fmq_channel_free(output), fmq_transport_free(transport);
            _exit(0);
        }
    }
    receive(input, count);
    close(go[1]);
    for (int status; wait(&status) > 0;)
        MUST(status);
}

static atomic_size_t acknowledged;

static void count_blocks(const fmq_block *blocks, size_t count, void *unused) {
    (void)blocks, (void)unused;
    acknowledged += count;
}

static fmq_message *block_of(const fmq_region *region) {
    fmq_message *block;
    MUST(fmq_message_new_block(region, fmq_region_data(region), KIB, NULL, &block));
    return block;
}

static void regions_in_a_session(size_t count) {
    fmq_transport *transport = open_transport();
    fmq_region **regions = calloc(count, sizeof *regions);
    for (size_t at = 0; at < count; at++) {
        MUST(fmq_region_new(transport, KIB, NULL, count_blocks, NULL, &regions[at]));
        fmq_message_free(block_of(regions[at]));
    }
    for (size_t at = 0; at < count; at++)
        fmq_region_free(regions[at]);
}

static fmq_region *region_after_a_burst(size_t count) {
    fmq_region *region;
    MUST(fmq_region_new(open_transport(), KIB, NULL, count_blocks, NULL, &region));
    fmq_message **blocks = calloc(count, sizeof *blocks);
    for (size_t at = 0; at < count; at++)
        blocks[at] = block_of(region);
    for (size_t at = 0; at < count; at++)
        fmq_message_free(blocks[at]);
    while (acknowledged < count)
        usleep(1000);
    return region;
}

static void blocks_out_at_once(size_t count) {
    region_after_a_burst(count);
}

static int ignore_stage(fmq_device *device, void *unused) {
    (void)device, (void)unused;
    return FMQ_OK;
}

static void parse(size_t devices, size_t sockets, size_t depth) {
    char *text;
    size_t size;
    FILE *json = open_memstream(&text, &size);
    fputs("{\"notes\": ", json);
    for (size_t at = 0; at < 2 * depth; at++)
        fputc(at < depth ? '[' : ']', json);
    fputs(", \"fairMQOptions\": {\"devices\": [\n", json);
    for (size_t device = 0; device < devices; device++) {
        fprintf(json, "{\"id\": \"d%zu\", \"channels\": [{\"name\": \"data\", \"type\": \"push\", \"sockets\": [",
                device);
        for (size_t at = 0; at < sockets; at++)
            fprintf(json, "{\"method\": \"connect\", \"address\": \"ipc://host%zu\"},\n", at);
        fputs("]}]},\n", json);
    }
    fputs("]}}", json), fclose(json);
    fmq_config *config;
    MUST(fmq_config_new(&config));
    MUST(fmq_config_parse_json(config, text, "d0"));
}

static void devices_in_a_file(size_t count) {
    parse(count, 4, 1);
}

static void sub_channels_in_a_file(size_t count) {
    parse(1, count, 1);
}

static void nesting_in_a_file(size_t depth) {
    parse(1, 1, depth);
}

// From the command line to RUNNING and back.
static void sub_channels_of_a_device(size_t count) {
    char list[100];
    snprintf(list, sizeof list, "data:type=pull,method=connect,numSockets=%zu", count);
    char *text;
    size_t size;
    FILE *words = open_memstream(&text, &size);
    fputs(list, words);
    for (size_t at = 0; at < count; at++)
        fprintf(words, ",address=inproc://%zu", at);
    fclose(words);
    char *argv[] = {"growth", "--control",   "static",     "--severity",       "error", "--session",
                    session,  "--transport", (char *)kind, "--channel-config", text};
    MUST(fmq_main(COUNT(argv), argv, ignore_stage, NULL));
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int in_order(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static void print_lone_acknowledgement(size_t burst) {
    double delays[201];
    fmq_region *region = region_after_a_burst(burst);
    for (size_t lone = 0; lone < COUNT(delays); lone++) {
        fmq_message *block = block_of(region);
        usleep(2000);
        double released = microseconds();
        fmq_message_free(block);
        while (acknowledged <= burst + lone)
            usleep(1);
        delays[lone] = microseconds() - released;
    }
    qsort(delays, COUNT(delays), sizeof *delays, in_order);
    printf("A lone acknowledgement on %s, after a burst of %zu blocks: %.0f us (median)\n", kind, burst,
           delays[COUNT(delays) / 2]);
}

// ---- Measuring

struct cost {
    double cpu_ms, peak_mib;
};

static struct cost cost_of(void (*job)(size_t), size_t size) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        snprintf(session, sizeof session, "growth-%d", getpid());
        job(size), exit(0);
    }
    int status;
    struct rusage used;
    if (wait4(child, &status, 0, &used) != child || status != 0)
        exit(1);
    double seconds =
        used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
    return (struct cost){seconds * 1e3, used.ru_maxrss / 1024.0};
}

static bool is_chosen(const char *name, char **wanted) {
    bool is_chosen = !*wanted;
    for (; *wanted; wanted++)
        is_chosen |= strstr(name, *wanted) != NULL;
    return is_chosen;
}

int main(int argc, char **argv) {
#define JOB(job, usual, transports)                                                                                    \
    { #job, job, usual, transports }
    static const struct {
        const char *name;
        void (*job)(size_t);
        size_t usual, transports;
    } jobs[] = {
        JOB(message_of_mebibytes, 300, 2),     JOB(message_of_parts, 30000, 2),
        JOB(senders_to_one_channel, 100, 2),   JOB(addresses_of_one_channel, 100, 2),
        JOB(sub_channels_of_a_device, 100, 2), JOB(processes_in_a_session, 50, 1),
        JOB(regions_in_a_session, 20, 2),      JOB(blocks_out_at_once, 100000, 2),
        JOB(devices_in_a_file, 1000, 0),       JOB(sub_channels_in_a_file, 1000, 0),
        JOB(nesting_in_a_file, 10, 0),
    };
    static const char *const kinds[] = {"shmem", "zeromq"};
    struct rlimit descriptors;
    MUST(getrlimit(RLIMIT_NOFILE, &descriptors));
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max}));

    puts("| Job | Transport | Usual size | CPU, ms | Tenfold | Peak, MiB | Tenfold |\n|---|---|---|---|---|---|---|");
    for (size_t at = 0; at < COUNT(jobs) && argc > 0; at++) {
        for (size_t on = 0; (on == 0 || on < jobs[at].transports) && is_chosen(jobs[at].name, argv + 1); on++) {
            kind = jobs[at].transports ? kinds[on] : "";
            struct cost usual = cost_of(jobs[at].job, jobs[at].usual),
                        large = cost_of(jobs[at].job, 10 * jobs[at].usual);
            printf("| %s | %s | %zu | %.1f | %.1f (x%.1f) | %.0f | %.0f (x%.1f) |\n", jobs[at].name, kind,
                   jobs[at].usual, usual.cpu_ms, large.cpu_ms, large.cpu_ms / usual.cpu_ms, usual.peak_mib,
                   large.peak_mib, large.peak_mib / usual.peak_mib);
        }
    }
    for (size_t on = 0; on < COUNT(kinds) && is_chosen("lone_acknowledgement", argv + 1); on++)
        kind = kinds[on], cost_of(print_lone_acknowledgement, 1000000);
}
