#!/bin/bash
# Fortran -> C -> C++ -> Python
source "$(dirname "$0")/../examples-c/topology.sh"

input() { echo "name=input,type=pull,method=connect,address=ipc://$1"; }
output() { echo "name=output,type=push,method=bind,address=ipc://$1"; }

start digitizer digitizer --channel-config "$(output raw)"
serve pedestal pedestal --channel-config "$(input raw)" "$(output clean)"
serve peaks peaks --channel-config "$(input clean)" "$(output heights)"
start spectrum spectrum.py --channel-config "$(input heights)"
finish
