// The threads and the child processes of a case.

#include "runner.h"

#include <errno.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// One look reads the threads in turn, and so may miss work that is being handed from one to another.
enum { IDLE_LOOKS = 3 };

struct threads {
    size_t all, running;
};

// 0 stands for this process.
static struct threads threads_of(pid_t process) {
    char pattern[32] = "/proc/self/task/*/stat";
    if (process)
        snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", process);
    glob_t found;
    CHECK_EQ(glob(pattern, 0, NULL, &found), 0);
    struct threads threads = {.all = found.gl_pathc};
    for (size_t i = 0; i < threads.all; i++) {
        char state;
        FILE *file = fopen(found.gl_pathv[i], "r");
        threads.running += file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state != 'S';
        if (file)
            fclose(file);
    }
    globfree(&found);
    return threads;
}

static bool is_idle(pid_t child) {
    return threads_of(0).running == 1 && (!child || threads_of(child).running == 0);
}

void test_await_idle(pid_t child) {
    int idle_looks = 0;
    CHECK_EVENTUALLY((idle_looks = is_idle(child) ? idle_looks + 1 : 0) == IDLE_LOOKS);
}

#ifdef __SANITIZE_ADDRESS__
static struct threads at_fork;
static bool is_child;

// The leak check would blame a child for what its parent's other threads hold.
int __lsan_is_turned_off(void) {
    return is_child && at_fork.all > 1;
}
#endif

pid_t child_start(void (*body)(void *), void *argument) {
#ifdef __SANITIZE_ADDRESS__
    // Unlike the C library's, GCC's sanitizing allocator stays locked in a child if another thread was in it.
    CHECK_EVENTUALLY((at_fork = threads_of(0)).running == 1);
#endif
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0)
        return child;

#ifdef __SANITIZE_ADDRESS__
    is_child = true;
#endif
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(argument);
    // Not exit, which would run the parent's handlers.
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

static void execute(void *arguments) {
    char *const *argv = arguments;
    execvp(argv[0], argv);
    FAIL("cannot run %s: %s", argv[0], strerror(errno));
}

pid_t child_exec(const char *const argv[]) {
    return child_start(execute, (void *)argv);
}

int child_wait(pid_t child) {
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void child_join(pid_t child) {
    CHECK_EQ(child_wait(child), EXIT_SUCCESS);
}

void child_signal(pid_t child, int signal) {
    CHECK(child > 1); // 0 and below stand for groups of processes.
    CHECK(signal != SIGKILL || current_run.test->kills);
    CHECK_EQ(kill(child, signal), 0);
}

void child_kill(pid_t child) {
    child_signal(child, SIGKILL);
    CHECK_EQ(child_wait(child), 128 + SIGKILL);
}

void *child_shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}
