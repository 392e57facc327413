// Runs one workload: starts a process for each role, named after it for `perf report --sort comm`.

#include "library.h"
#include "workloads.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct shared {
    atomic_bool measured;
    atomic_uint finished;
    pthread_barrier_t all_finished;
};

void fail(const char *cause) {
    fprintf(stderr, "benchmark failed: %s\n", cause);
    _exit(EXIT_FAILURE);
}

static int usage(const char *program) {
    fprintf(stderr, "usage: %s <workload> shmem|zeromq <bytes, at least 8> [<seconds>]\nworkloads:", program);
    for (const struct workload *workload = WORKLOADS; workload->name; workload++)
        fprintf(stderr, " %s", workload->name);
    fputc('\n', stderr);
    return EXIT_FAILURE;
}

static unsigned free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(probe, (struct sockaddr *)&address, size) || getsockname(probe, (struct sockaddr *)&address, &size))
        fail("no free port on loopback");
    close(probe);
    return ntohs(address.sin_port);
}

static struct shared *share_between(unsigned processes) {
    struct shared *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        fail("cannot map memory");
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->all_finished, &attributes, processes);
    return shared;
}

static void start(const struct role *role, const char *transport, const char *session, struct shared *shared,
                  const struct setting *setting) {
    pid_t child = fork();
    if (child < 0)
        fail("cannot start a process");
    if (child > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    prctl(PR_SET_NAME, role->name);
    library_open(transport, session);
    role->play(setting);
    shared->finished++;
    pthread_barrier_wait(&shared->all_finished); // FairMQ drops what is queued when it closes.
    library_close();
    exit(EXIT_SUCCESS);
}

static void run(const struct workload *workload, const char *transport, struct setting setting) {
    unsigned count = 0, link = 0;
    for (const struct role *role = workload->roles; role->name; role++)
        count += role->stages * role->processes;
    struct shared *shared = share_between(count);
    setting.measured = &shared->measured;
    setting.finished = &shared->finished;

    char session[32], addresses[count][ADDRESS_SIZE];
    snprintf(session, sizeof session, "fmq-bench-%d", getpid());
    for (const struct role *role = workload->roles; role->name; role++) {
        for (unsigned stage = 0; stage < role->stages; stage++, link++) {
            if (strcmp(transport, "zeromq") == 0)
                snprintf(addresses[link], ADDRESS_SIZE, "tcp://127.0.0.1:%u", free_port());
            else
                snprintf(addresses[link], ADDRESS_SIZE, "ipc://@%s-%u", session, link);
            setting.upstream = setting.downstream;
            setting.downstream = addresses[link];
            for (setting.index = 0; setting.index < role->processes; setting.index++)
                start(role, transport, session, shared, &setting);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            fail("a process ended early");
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 5)
        return usage(argv[0]);
    long size = atol(argv[3]);
    double seconds = argc == 5 ? atof(argv[4]) : 1;
    const struct workload *workload = WORKLOADS;
    while (workload->name && strcmp(workload->name, argv[1]) != 0)
        workload++;
    if (!workload->name || size < (long)sizeof(uint64_t) || !(seconds > 0))
        return usage(argv[0]);

    // FairMQ spends up to a second on new pages for a zeromq queue of large messages.
    double warm_up_s = strcmp(argv[2], "zeromq") == 0 && size >= 128 << 10 ? 1.5 : 0.3;
    run(workload, argv[2], (struct setting){.size = (size_t)size, .warm_up_s = warm_up_s, .measure_s = seconds});
    return EXIT_SUCCESS;
}
