#!/bin/sh
# Checks fairmq-shmmonitor --list-all, in an empty /dev/shm of its own. The programs are in the folder $1.
set -eu

apart="unshare --map-root-user --mount"
if [ $# -eq 1 ]; then
    if ! $apart true; then
        echo "Not run: this host allows no mount namespace to hide its other sessions." >&2
        exit 77
    fi
    exec $apart "$0" "$1" inside
fi

PATH=$1:$PATH
mount -t tmpfs tmpfs /dev/shm
cd /dev/shm
[ "$(fairmq-shmmonitor --list-all)" = "There are no sessions." ]

for session in abc other; do
    fairmq-proxy --id proxy --transport shmem --session $session --shm-no-cleanup true --control static \
        --channel-config name=data-in,type=pull,method=bind,address=ipc://in,rcvTimeoutMs=0 \
        name=data-out,type=push,method=bind,address=ipc://out
done
fairmq-shmmonitor --list-all | tee listing
grep -x "Found shmid 'd75f07fa':" listing
grep "session: other," listing
