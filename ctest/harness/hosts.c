#include "hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

static void run_script(const char *verb, unsigned host) {
    child_join(child_exec((const char *[]){TEST_SOURCE_DIR "/harness/hosts.sh", verb, test_format("%u", host), NULL}));
}

void host_add(unsigned host) {
    run_script("add", host);
}

void host_remove(unsigned host) {
    run_script("remove", host);
}

void host_cut(unsigned host) {
    run_script("cut", host);
}

void host_heal(unsigned host) {
    run_script("heal", host);
}

const char *host_address(unsigned host, unsigned port) {
    return test_format("tcp://10.77.0.%u:%u", host, port);
}

void host_enter(unsigned host) {
    const char *state = test_format("/run/fmq-hosts/%u", host), *name = test_format("host%u", host);
    int network = open(test_format("%s/net", state), O_RDONLY | O_CLOEXEC);
    CHECK_EQ(setns(network, CLONE_NEWNET), 0);
    close(network);
    CHECK_EQ(unshare(CLONE_NEWNS | CLONE_NEWUTS), 0);
    CHECK_EQ(mount(test_format("%s/shm", state), "/dev/shm", NULL, MS_BIND, NULL), 0);
    CHECK_EQ(setenv("FMQ_RUNTIME_DIR", test_format("%s/run", state), true), 0);
    CHECK_EQ(sethostname(name, strlen(name)), 0);
}
