#!/bin/bash
# sampler -> sink. The sink needs to know nothing of the region.
source "$(dirname "$0")/../topology.sh"

start sampler sampler --channel-config name=data,type=push,method=bind,address=ipc://data
start sink ../1-1/sink --count 6 --channel-config name=data,type=pull,method=connect,address=ipc://data
finish
