#!/bin/bash
# sampler -> sink. Here it is the receiving side that binds.
source "$(dirname "$0")/../topology.sh"

start sink sink --channel-config name=data,type=pull,method=bind,address=ipc://data
start sampler sampler --channel-config name=data,type=push,method=connect,address=ipc://data
finish
