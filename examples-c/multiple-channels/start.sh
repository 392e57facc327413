#!/bin/bash
# sampler -> sink, while both listen to a broadcaster
source "$(dirname "$0")/../topology.sh"

listen=name=broadcast,type=sub,method=connect,address=ipc://broadcast
serve broadcaster broadcaster --rate 20 --channel-config name=broadcast,type=pub,method=bind,address=ipc://broadcast
start sampler sampler --channel-config $listen name=data,type=push,method=bind,address=ipc://data
start sink sink --channel-config $listen name=data,type=pull,method=connect,address=ipc://data
finish
