// The harness of the conformance suite. A file cases/<area>.c needs only this header and its cases:
//
//     CASE(a_message_arrives, EACH_TRANSPORT) { ... }
//     CASE(the_sink_dies, SHMEM_ONLY, .kills = true, .timeout_s = 120, .labels = "faults slow") { ... }
//
// Each case runs in a process of its own, with its own session and scratch folder, which is its working directory.
// It fails if it leaves a file of that session in /dev/shm. To run one: ctest -R <area>.<case> --verbose.

#ifndef HARNESS_H
#define HARNESS_H

#include <fmq.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

// ---- Cases

enum runs_on { ONCE = 0, SHMEM_ONLY = 1, ZEROMQ_ONLY = 2, EACH_TRANSPORT = SHMEM_ONLY | ZEROMQ_ONLY };

struct test_case {
    const char *name;
    void (*body)(void);
    enum runs_on runs_on;
    bool kills;         // It sends SIGKILL, and so runs in a pid namespace.
    bool hosts;         // It runs in a network of its own, with a /dev/shm of its own: see hosts.h.
    unsigned timeout_s; // 30 unless given.
    const char *labels; // With spaces between them. "c", the area and the transport are added.
    struct test_case *next;
};

void test_register(struct test_case *test);

#define CASE(id, ...)                                                                                                  \
    static void id(void);                                                                                              \
    __attribute__((constructor)) static void register_##id(void) {                                                     \
        static struct test_case test = {.name = #id, .body = id, .runs_on = __VA_ARGS__};                              \
        test_register(&test);                                                                                          \
    }                                                                                                                  \
    static void id(void)

// ---- Checks. A failed one prints its place and fmq_last_error(), and ends the process. Any thread may use them.

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQ(actual, expected) test_check_eq(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_OK(call) CHECK_EQ(call, FMQ_OK)
#define CHECK_TEXT(actual, expected) test_check_text(__FILE__, __LINE__, #actual, actual, expected, true)
#define CHECK_CONTAINS(actual, part) test_check_text(__FILE__, __LINE__, #actual, actual, part, false)
// The call must give this result, with an error text that holds `part`.
#define CHECK_ERROR(call, result, part) (CHECK_EQ(call, result), CHECK_CONTAINS(fmq_last_error(), part))
// Tries the condition each millisecond, for up to 10 seconds.
#define CHECK_EVENTUALLY(condition)                                                                                    \
    for (int64_t deadline_ = test_now_ms() + 10000; !(condition); test_sleep_ms(1))                                    \
    (test_now_ms() < deadline_ ? (void)0 : FAIL("%s stayed false", #condition))

__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line, const char *format, ...);
__attribute__((noreturn)) void test_skip(const char *what_it_needs); // ctest then lists the case as not run.
void test_check_eq(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void test_check_text(const char *file, int line, const char *what, const char *actual, const char *wanted, bool whole);

// ---- Surroundings, which child processes share. The texts last until the process ends.

const char *test_kind(void); // "shmem" or "zeromq"; "" in a case that runs ONCE.
bool test_on_shmem(void);
const char *test_session(void);
uint32_t test_shmid(void);
const char *test_path(const char *name);    // A path in the scratch folder.
const char *test_address(const char *name); // An ipc:// address in the scratch folder.
// Any port, at a loopback address of the case's own. Use it if the port is dialled or bound again once it is free.
const char *test_tcp_address(void);
__attribute__((format(printf, 1, 2))) const char *test_format(const char *format, ...);
size_t test_shm_file_count(void); // How many files the session has in /dev/shm now.

int64_t test_now_ms(void);
void test_sleep_ms(unsigned milliseconds);
// Waits until the other threads of this process sleep, and those of `child` unless that is 0. What they were woken for
// is then done, which no fixed pause ensures on a busy machine.
void test_await_idle(pid_t child);

// ---- Handles, which the caller frees.

fmq_config *test_config(void);       // With the case's "session" and "shmid".
fmq_transport *test_transport(void); // Of the case's kind, in the case's session.
fmq_transport *test_transport_of(const char *kind);
// A channel called `name`, at test_address(name).
fmq_channel *test_bind(const fmq_transport *transport, const char *socket_type, const char *name);
fmq_channel *test_connect(const fmq_transport *transport, const char *socket_type, const char *name);

// ---- Payloads. Each byte depends on the seed and on its position.

void pattern_fill(void *data, size_t size, uint64_t seed);
bool pattern_matches(const void *data, size_t size, uint64_t seed);
fmq_message *pattern_message(const fmq_transport *transport, size_t size, uint64_t seed);
#define CHECK_PATTERN(message, size, seed)                                                                             \
    (CHECK_EQ(fmq_message_size(message), size), CHECK(pattern_matches(fmq_message_data(message), size, seed)))
// These wait for up to 10 seconds.
void pattern_send(fmq_channel *channel, size_t size, uint64_t seed);
void pattern_expect(fmq_channel *channel, size_t size, uint64_t seed);

// ---- Child processes. Each ends with the thread that started it.

pid_t child_start(void (*body)(void *), void *argument); // Forks. The body opens its own transport.
pid_t child_exec(const char *const argv[]);              // Runs a program; argv ends with NULL.
int child_wait(pid_t child);                             // The exit code, or 128 plus the signal.
void child_join(pid_t child);                            // Waits, and checks that the exit code is 0.
void child_signal(pid_t child, int signal);
void child_kill(pid_t child);    // Sends SIGKILL and waits. The child must have been alive, and the case .kills.
void *child_shared(size_t size); // Zeroed memory that is shared with the children started after this.

#endif
