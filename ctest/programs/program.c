#include "program.h"

#include <fcntl.h>

enum { MAX_WORDS = 64 };

struct launch {
    const char *name, *arguments, *log;
    int input;
};

static void launch(void *description) {
    const struct launch *it = description;
    char *argv[MAX_WORDS] = {strdup(test_format("%s/fairmq-%s", PROGRAMS, it->name))};
    size_t count = 1;
    for (char *word = strtok(strdup(it->arguments), " "); word; word = strtok(NULL, " ")) {
        CHECK(count + 1 < MAX_WORDS);
        argv[count++] = word;
    }
    CHECK(freopen(it->log, "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0 && dup2(it->input, 0) == 0);
    execv(argv[0], argv);
    FAIL("cannot run %s", argv[0]);
}

struct program program_start(const char *name, const char *arguments) {
    static unsigned started;
    const char *log = test_format("%s-%u.log", name, ++started);
    int ends[2];
    CHECK_EQ(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = child_start(launch, &(struct launch){name, arguments, log, ends[0]});
    close(ends[0]);
    return (struct program){pid, ends[1], log};
}

struct program device_start(const char *name, const char *arguments) {
    return program_start(name, test_format("--id %s --session %s --shmid %u --transport %s %s", name, test_session(),
                                           test_shmid(), test_kind(), arguments));
}

const char *bound(const char *channel, const char *socket_type, const char *names) {
    const char *word = test_format("name=%s,type=%s,method=bind", channel, socket_type);
    for (char *name = strtok((char *)test_format("%s", names), " "); name; name = strtok(NULL, " "))
        word = test_format("%s,address=%s", word, test_address(name));
    return word;
}

void program_press(struct program program, const char *keys) {
    CHECK_EQ(write(program.keys, keys, strlen(keys)), strlen(keys));
}

static unsigned occurrences(const char *text, const char *part) {
    unsigned count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void program_await(struct program program, const char *part, unsigned times) {
    for (int64_t deadline = test_now_ms() + PATIENCE_MS; occurrences(text_in(program.log), part) < times;) {
        if (test_now_ms() > deadline)
            FAIL("\"%s\" did not come %u times in:\n%s", part, times, text_in(program.log));
        test_sleep_ms(1);
    }
}

const char *program_end(struct program program, int status) {
    close(program.keys);
    int actual = child_wait(program.pid);
    if (actual != status)
        FAIL("the exit status is %d, not %d, after:\n%s", actual, status, text_in(program.log));
    return test_format("%s", text_in(program.log));
}

const char *program_stop(struct program program) {
    child_signal(program.pid, SIGTERM);
    return program_end(program, 0);
}

const char *program_run(const char *name, const char *arguments, int status) {
    return program_end(program_start(name, arguments), status);
}
