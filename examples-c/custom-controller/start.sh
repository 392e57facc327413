#!/bin/bash
# a device under its own controller -> sink
source "$(dirname "$0")/../topology.sh"

start device device --channel-config name=data,type=push,method=bind,address=ipc://data
start sink ../1-1/sink --count 2 --channel-config name=data,type=pull,method=connect,address=ipc://data
finish
