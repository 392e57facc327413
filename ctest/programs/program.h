// Starting a fairmq-* program, pressing its keys and reading what it prints.

#ifndef PROGRAM_H
#define PROGRAM_H

#include "channels.h"
#include "output.h"

struct program {
    pid_t pid;
    int keys;
    const char *log;
};

// `arguments` has spaces between its words.
struct program program_start(const char *name, const char *arguments);
// With the case's transport and session. Once its run has ended, it waits for a key unless `arguments` says otherwise.
struct program device_start(const char *name, const char *arguments);
// A word for --channel-config, with a sub-channel bound at test_address() of each name in the list "a b c".
const char *bound(const char *channel, const char *socket_type, const char *names);

void program_press(struct program program, const char *keys);
// Waits until it has printed `part` so many times.
void program_await(struct program program, const char *part, unsigned times);
// Ends its input, and checks its exit status. Returns what it printed.
const char *program_end(struct program program, int status);
// Sends SIGTERM first.
const char *program_stop(struct program program);
const char *program_run(const char *name, const char *arguments, int status);

#endif
