// A device program that is written once in C and once in C++, and the means to run it.
//
// Its --task says what it does:
//
//     report   prints its sub-channels of "data" and its segment size, and ends
//     receive  receives on "data" and prints each text
//     recover  receives nothing in its first run, and is like `receive` in later ones
//     flood    sends messages of 256 KiB on "data", and prints "has sent one" after the first
//
// With --wait-in STAGE it prints "asleep" in that stage, and waits for a state change.

#ifndef DEVICE_H
#define DEVICE_H

#include "channels.h"

#define FAULT .labels = "faults"

// The bound is 200 ms. The rest allows for a busy machine.
enum { PROMPT_MS = 2000, FLOOD_SIZE = 256 * KIB };

int device_main(int argc, char **argv);

// Starts it as "sink1" in the case's session, with these further words. Its standard input is /dev/null.
#define DEVICE(...) device_start((const char *[]){__VA_ARGS__, NULL}, NULL)
// With `keys`, that is a pipe, whose writing end it stores there.
pid_t device_start(const char *const *words, int *keys);
const char *device_output(void); // It lasts until the next call.
void device_await(const char *part);
// Sends the signal, and expects a prompt exit with status 0.
void device_stop(pid_t device, int signal);

#endif
