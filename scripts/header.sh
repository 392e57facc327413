#!/bin/sh
# Generates include/fmq.h from src/capi, and its reference from that. With --check, it only fails on a stale header.
set -eu
cd "$(dirname "$0")/.."

generate="cbindgen --quiet --config cbindgen.toml src/capi/mod.rs"

if [ "${1-}" != --check ]; then
    $generate --output include/fmq.h
    scripts/reference.py >docs/c-reference.md
elif ! $generate | diff -u include/fmq.h -; then
    echo "include/fmq.h does not match src/capi: run 'make header'" >&2
    exit 1
fi
