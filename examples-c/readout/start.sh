#!/bin/bash
# readout -> builder -> sender on the given transport, and sender -> receiver on zeromq over loopback TCP.
# INPUT names a file to carry, and OUTPUT where to write it. Without INPUT, SIZE bytes are made up.

refuse() {
    echo "$*" >&2
    exit 2
}

# The devices run in another folder.
absolute() {
    [[ -z $2 || $2 == /* ]] && printf -v "$1" %s "$2" || printf -v "$1" %s "$PWD/$2"
}
absolute input "${INPUT-}"
absolute output "${OUTPUT-}"

# All is checked first, so that a mistake does not cost the user an existing OUTPUT.
if [[ $input ]]; then
    [[ -e $input ]] || refuse "INPUT \"$INPUT\" does not exist"
    [[ ! -d $input ]] || refuse "INPUT \"$INPUT\" is a folder: name a file"
    [[ -r $input ]] || refuse "INPUT \"$INPUT\" cannot be read: permission denied"
    [[ ! $input -ef $output ]] || refuse "OUTPUT \"$OUTPUT\" is the same file as INPUT: name another"
elif [[ -f $output ]]; then
    refuse "OUTPUT \"$OUTPUT\" exists, and made-up data would replace it: give INPUT too, or remove it"
fi
[[ ! -d $output ]] || refuse "OUTPUT \"$OUTPUT\" is a folder: name a file"

source "$(dirname "$0")/../topology.sh"

# A short queue keeps a slow disk from filling the receiver's memory.
start receiver receiver ${output:+--output "$output"} --address-file address --channel-config \
    'name=input,type=pair,method=bind,address=tcp://127.0.0.1:*,transport=zeromq,rcvBufSize=4'
wait_until test -s address

echo "readout -[$transport]-> builder -[$transport]-> sender -[zeromq, $(<address)]-> receiver"
start sender sender --channel-config \
    name=input,type=pair,method=bind,address=ipc://frames \
    "name=output,type=pair,method=connect,address=$(<address),transport=zeromq"
start builder builder --channel-config \
    name=input,type=pair,method=connect,address=ipc://blocks \
    name=output,type=pair,method=connect,address=ipc://frames
start readout readout ${input:+--input "$input"} ${SIZE:+--size "$SIZE"} --channel-config \
    name=output,type=pair,method=bind,address=ipc://blocks
finish

if [[ -f $input && -f $output ]]; then
    cmp "$input" "$output"
    echo "\"$OUTPUT\" is identical to \"$INPUT\""
fi
