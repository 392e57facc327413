#!/bin/bash
# sampler1 -> sink on the given transport; sampler2 -> sink, and sink -> sampler1, on the other one
source "$(dirname "$0")/../topology.sh"

[[ $transport == shmem ]] && other=zeromq || other=shmem

start sampler1 sampler --channel-config \
    name=data,type=push,method=bind,address=ipc://numbers \
    name=ack,type=sub,method=bind,address=ipc://ack,transport=$other
start sampler2 ../1-1/sampler --count 3 --channel-config \
    name=data,type=push,method=bind,address=ipc://texts,transport=$other
start sink sink --channel-config \
    name=numbers,type=pull,method=connect,address=ipc://numbers \
    name=texts,type=pull,method=connect,address=ipc://texts,transport=$other \
    name=ack,type=pub,method=connect,address=ipc://ack,transport=$other
finish
