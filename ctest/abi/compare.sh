#!/bin/sh
# compare.sh <an fmq.h> <the libfmq.so that goes with it>: fails unless they offer all that released.h does, unchanged.
# compare.sh <an fmq.h>: prints it without its comments, as the next released.h.
set -eu

released=$(dirname "$0")/released.h
header=$1

if [ $# -eq 1 ]; then
    echo "// fmq.h as last released. compare.sh made this copy."
    gcc -E -P -dD -fpreprocessed -x c "$header" | sed 's/ $//'
    exit
fi

library=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints a line for each thing that a header declares, as GCC understands it: the functions in C, and the constants,
# types and sizes in Go. abidiff will not do: beside a new enum value, it overlooks a changed parameter.
declarations() {
    gcc -S -o /dev/null -x c "$1" -aux-info "$scratch/functions" -fdump-go-spec="$scratch/types"
    sed -n 's|^/\*.*\*/ extern ||p' "$scratch/functions"
    grep -iE '^(// )?(const|type) _(sizeof_)?fmq_' "$scratch/types"
}

declarations "$released" >"$scratch/released"
sed -n 's/.*\(fmq_[a-z0-9_]*\) (.*;$/exported \1/p' "$scratch/functions" >>"$scratch/released"
declarations "$header" >"$scratch/current"
nm --dynamic --defined-only "$library" | awk '{ print "exported " $3 }' >>"$scratch/current"

sort -o "$scratch/released" "$scratch/released"
lost=$(sort "$scratch/current" | comm -23 "$scratch/released" -)
if [ -n "$lost" ]; then
    printf '%s\n' "These were released, and are now changed or gone:" "$lost" \
        "The C ABI may only grow: keep them, and add what you need under a new name." >&2
    exit 1
fi
