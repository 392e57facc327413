#!/bin/bash
# `make demo`: runs topology.toml, and guards the user's files. Its arguments go to `fmq run`.
# INPUT names a file to carry, and OUTPUT where to write it. Without INPUT, SIZE bytes are made up.
set -e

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

fmq run "$(dirname "$0")/topology.toml" --set "input=$input" --set "output=$output" ${SIZE:+--set "size=$SIZE"} "$@"

if [[ -f $input && -f $output ]]; then
    cmp "$input" "$output"
    echo "\"$OUTPUT\" is identical to \"$INPUT\""
fi
