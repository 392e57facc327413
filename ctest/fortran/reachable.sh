#!/bin/sh
# reachable.sh <compiler> <libfmq.so> <folders, the first with the .mod files>
# Compiles a Fortran program that takes the address of each function that the library exports, through fmq_c.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

nm --dynamic --defined-only "$2" | awk '$3 ~ /^fmq_/ { print $3 }' >exported
grep -qx fmq_version exported
{
    printf 'use fmq_c\nimplicit none\ntype(c_funptr), volatile :: address\n'
    sed 's/.*/address = c_funloc(c_&)/' exported
    echo end
} >reachable.f90
"$1" -I"${3%%;*}" -c reachable.f90
nm --undefined-only reachable.o | awk '$2 ~ /^fmq_/ { print $2 }' | sort >reached
sort exported | diff -u - reached
