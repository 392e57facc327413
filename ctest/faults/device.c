// Running the device of device.h.

#include "device.h"

#include "output.h"

enum { MAX_WORDS = 32 };

struct launch {
    const char *const *words;
    int input[2];
};

static void run(void *argument) {
    const struct launch *launch = argument;
    const char *argv[MAX_WORDS] = {"device", "--id", "sink1", "--shmid", test_format("%u", test_shmid())};
    int argc = 5;
    if (*test_kind())
        argv[argc++] = "--transport", argv[argc++] = test_kind();
    for (const char *const *word = launch->words; *word; word++) {
        CHECK(argc < MAX_WORDS - 1);
        argv[argc++] = *word;
    }
    CHECK(freopen("output", "w", stdout) && freopen("/dev/null", "r", stdin));
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(launch->input[0] < 0 || dup2(launch->input[0], STDIN_FILENO) == STDIN_FILENO);
    // Not _exit: the library's exit handler is part of how long the program takes to end.
    exit(device_main(argc, (char **)argv));
}

pid_t device_start(const char *const *words, int *keys) {
    struct launch launch = {words, {-1, -1}};
    CHECK(!keys || pipe(launch.input) == 0);
    unlink("output");
    pid_t device = child_start(run, &launch);
    if (keys) {
        close(launch.input[0]);
        *keys = launch.input[1];
    }
    return device;
}

const char *device_output(void) {
    return text_in("output");
}

void device_await(const char *part) {
    for (int64_t deadline = test_now_ms() + PATIENCE_MS; !strstr(device_output(), part); test_sleep_ms(1))
        if (test_now_ms() > deadline)
            CHECK_CONTAINS(device_output(), part);
}

void device_stop(pid_t device, int signal) {
    int64_t sent = test_now_ms();
    child_signal(device, signal);
    int status = child_wait(device);
    int64_t taken = test_now_ms() - sent;
    printf("the exit took %d ms\n", (int)taken);
    if (status != 0 || taken >= PROMPT_MS)
        FAIL("the exit status is %d, after:\n%s", status, device_output());
}
