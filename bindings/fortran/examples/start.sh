#!/bin/bash
# readout -> sink
source "$(dirname "$0")/../../../examples-c/topology.sh"

start sink sink --channel-config name=events,type=pull,method=bind,address=ipc://events
wait_until test -S events
"$here/readout" "$transport" "${run_folder##*/}"
finish
