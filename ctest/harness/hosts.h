// Several hosts, for a case with .hosts = true, which may also kill. hosts.sh says what a host is. They count from 1.

#ifndef HOSTS_H
#define HOSTS_H

#include "harness.h"

void host_add(unsigned host);
void host_remove(unsigned host); // Its connections vanish without a word. End its processes after this.
void host_cut(unsigned host);
void host_heal(unsigned host);

const char *host_address(unsigned host, unsigned port); // A tcp:// address.
// Moves the calling thread to the host, with all threads and processes that it starts from now on.
void host_enter(unsigned host);

#endif
