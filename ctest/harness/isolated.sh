#!/bin/sh
# Runs a command with processes, a network and a /dev/shm of its own. All that it starts ends with it.

export FMQ_TEST_IS_ISOLATED=1 PATH="$PATH:/usr/sbin:/sbin"
# A shell stays, as the first process, to reap orphans.
exec "$(dirname "$0")/hosts.sh" enter sh -c '"$@"; exit' sh "$@"
