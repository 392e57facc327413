#!/bin/bash
# two clients <-> server
source "$(dirname "$0")/../topology.sh"

serve server server --channel-config name=data,type=rep,method=bind,address=ipc://data
start client1 client --count 3 --channel-config name=data,type=req,method=connect,address=ipc://data
start client2 client --count 2 --channel-config name=data,type=req,method=connect,address=ipc://data
finish
