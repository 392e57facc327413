#!/bin/bash
# synchronizer -> three senders -> four receivers, with a pair sub-channel for each of the twelve links
source "$(dirname "$0")/../topology.sh"

for receiver in 1 2 3 4; do
    start receiver$receiver receiver --channel-config \
        "name=data,type=pair,method=bind$(printf ",address=ipc://from%s-to$receiver" 0 1 2)"
done
for sender in 0 1 2; do
    serve sender$sender sender --sender-index $sender --channel-config \
        name=sync,type=sub,method=connect,address=ipc://sync \
        "name=data,type=pair,method=connect$(printf ",address=ipc://from$sender-to%s" 1 2 3 4)"
done
serve synchronizer synchronizer --rate 20 --channel-config name=sync,type=pub,method=bind,address=ipc://sync
finish
