#!/bin/sh
# Runs a command as the first process of a new pid namespace, where a signal can reach nothing else on the host.
set -eu

options="--pid --fork --kill-child --mount-proc"
[ "$(id -u)" -eq 0 ] || options="--user --map-current-user --keep-caps $options"

if ! unshare $options true; then
    echo "This test kills processes, and needs a pid namespace to confine that. Allow unprivileged user namespaces" \
        "(sysctl user.max_user_namespaces, kernel.apparmor_restrict_unprivileged_userns=0), or run it as root" \
        "with CAP_SYS_ADMIN." >&2
    exit 1
fi
exec unshare $options "$@"
