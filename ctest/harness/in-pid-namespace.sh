#!/bin/sh
# Runs a command as the first process of a new pid namespace, where a signal can reach nothing else on the host.
set -eu

options="--pid --fork --kill-child --mount-proc"
[ "$(id -u)" -eq 0 ] || options="--user --map-current-user --keep-caps $options"

if ! unshare $options true; then
    echo "Not run: this test kills processes, and this host allows no pid namespace to confine it." >&2
    exit 77
fi
exec unshare $options "$@"
