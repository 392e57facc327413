#!/bin/bash
# sampler -> both sinks. Each address makes one sub-channel.
source "$(dirname "$0")/../topology.sh"

start sampler sampler --channel-config name=data,type=push,method=bind,address=ipc://data1,address=ipc://data2
start sink1 ../1-1/sink --channel-config name=data,type=pull,method=connect,address=ipc://data1
start sink2 ../1-1/sink --channel-config name=data,type=pull,method=connect,address=ipc://data2
finish
