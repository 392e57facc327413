#!/bin/bash
# sampler -> sink
source "$(dirname "$0")/../topology.sh"

start sampler sampler --rate 20 --channel-config name=data,type=push,method=bind,address=ipc://data
start sink sink --channel-config name=data,type=pull,method=connect,address=ipc://data
finish
