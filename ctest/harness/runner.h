// What the runner tells the rest of the harness.

#ifndef RUNNER_H
#define RUNNER_H

#include "harness.h"

struct test_run {
    const struct test_case *test;
    const char *kind;
    uint32_t shmid;
    char scratch[32];
};

extern struct test_run current_run;

#endif
