// Running an example's start script in the case's session.

#ifndef SCRIPT_H
#define SCRIPT_H

#include "harness.h"

// Starts it on the case's transport. What it prints goes to the file "printed".
pid_t script_start(const char *script);
// Waits for it, shows what it printed, and returns its exit code.
int script_wait(pid_t script);
// The text lasts until the process ends.
const char *read_text(const char *path);

#endif
