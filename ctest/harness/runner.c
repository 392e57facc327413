// The main() of each test program: lists the cases, or runs one in a child process and cleans up after it.

#include "runner.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

enum { DEFAULT_TIMEOUT_S = 30, EXIT_SKIPPED = 77 };

static const char *const KINDS[] = {[ONCE] = "", [SHMEM_ONLY] = "shmem", [ZEROMQ_ONLY] = "zeromq"};

// Short, since the path of an ipc:// address is limited to 107 bytes.
struct test_run current_run = {.scratch = "/tmp/fmq-test-XXXXXX"};

static struct test_case *cases;

void test_register(struct test_case *test) {
    static struct test_case **end = &cases;
    if (test->timeout_s == 0)
        test->timeout_s = DEFAULT_TIMEOUT_S;
    test->kills |= test->hosts;
    *end = test;
    end = &test->next;
}

void test_skip(const char *what_it_needs) {
    fprintf(stderr, "Not run: this test needs %s.\n", what_it_needs);
    _exit(EXIT_SKIPPED);
}

static glob_t find_shm_files(void) {
    char pattern[32];
    snprintf(pattern, sizeof pattern, "/dev/shm/fmq_%08x_*", current_run.shmid);
    glob_t found = {0};
    int result = glob(pattern, 0, NULL, &found);
    CHECK(result == 0 || result == GLOB_NOMATCH);
    return found;
}

size_t test_shm_file_count(void) {
    glob_t found = find_shm_files();
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void remove_shm_files(void) {
    glob_t found = find_shm_files();
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fprintf(stderr, "left behind: %s\n", found.gl_pathv[i]);
        unlink(found.gl_pathv[i]);
    }
    globfree(&found);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

static void run_body(void *unused) {
    (void)unused;
    current_run.test->body();
    exit(EXIT_SUCCESS); // Not _exit: this is what runs the leak check.
}

static void interrupt_wait(int signal) {
    (void)signal;
}

// Waits for the case and for all that it started, so that none of them still uses the session.
static int await_outcome(pid_t body) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);
    // A long campaign lifts the limit.
    alarm(getenv("FMQ_NO_TIME_LIMIT") ? 0 : current_run.test->timeout_s);

    bool running = true;
    int status, outcome = EXIT_FAILURE;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        if (ended != body)
            continue;
        running = false;
        if (WIFEXITED(status))
            outcome = WEXITSTATUS(status);
        if (WIFSIGNALED(status))
            fprintf(stderr, "the case ended with: %s\n", strsignal(WTERMSIG(status)));
    }
    if (errno == ECHILD)
        return outcome;

    fprintf(stderr, "%s still ran after %u s\n", running ? "the case" : "a child", current_run.test->timeout_s);
    if (running) {
        kill(body, SIGKILL);
        child_wait(body);
    }
    return EXIT_FAILURE;
}

static int run(const struct test_case *test, const char *kind) {
    if (test->kills && getpid() != 1) {
        fprintf(stderr, "%s kills processes: run it through ctest or %s\n", test->name,
                test->hosts ? "hosts.sh enter" : "in-pid-namespace.sh");
        return EXIT_FAILURE;
    }
    current_run.test = test;
    current_run.kind = kind;
    CHECK_EQ(getrandom(&current_run.shmid, sizeof current_run.shmid, 0), sizeof current_run.shmid);
    CHECK(mkdtemp(current_run.scratch) && chdir(current_run.scratch) == 0);
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);

    int outcome = await_outcome(child_start(run_body, NULL));
    if (test_shm_file_count() > 0)
        outcome = EXIT_FAILURE;

    remove_shm_files();
    nftw(current_run.scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return outcome;
}

int main(int argc, char **argv) {
    const char *wanted = argc == 2 ? argv[1] : "";
    bool listing = strcmp(wanted, "--list") == 0;
    setvbuf(stdout, NULL, _IOLBF, 0);

    for (const struct test_case *test = cases; test; test = test->next) {
        for (enum runs_on on = ONCE; on <= ZEROMQ_ONLY; on++) {
            if (test->runs_on != on && !(test->runs_on & on))
                continue;
            const char *name = on == ONCE ? test->name : test_format("%s.%s", test->name, KINDS[on]);
            if (strcmp(name, wanted) == 0)
                return run(test, KINDS[on]);
            if (listing)
                printf("%s %u %s %s %s %s\n", name, test->timeout_s, KINDS[on], test->kills ? "kills" : "",
                       test->hosts ? "hosts" : "", test->labels ? test->labels : "");
        }
    }
    if (!listing)
        fprintf(stderr, "usage: %s --list | <a name from that list>\n", argv[0]);
    return listing ? EXIT_SUCCESS : EXIT_FAILURE;
}
