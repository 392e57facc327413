#!/bin/sh
# Runs a command with processes, a loopback network and a /dev/shm of its own. All that it starts ends with it.
set -eu

options="--pid --fork --kill-child --mount-proc --net"
[ "$(id -u)" -eq 0 ] || options="--user --map-root-user $options"

if ! unshare $options true; then
    echo "Not run: this test kills processes, and this host allows no namespaces to confine it." >&2
    exit 77
fi
export FMQ_TEST_IS_ISOLATED=1 PATH="$PATH:/usr/sbin:/sbin"
# The shell stays, as the first process, to reap orphans.
exec unshare $options sh -ec 'mount -t tmpfs shm /dev/shm; ip link set lo up; "$@"; exit' sh "$@"
