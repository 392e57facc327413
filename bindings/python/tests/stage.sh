#!/bin/sh
# stage.sh <cargo> <its target folder> <the folder of libfmq.so> <destination>: puts the package together for the tests.
# The module is a debug build with no library of its own, which saves minutes.
set -eu
cd "$(dirname "$0")/.."

PYO3_NO_PYTHON=1 "$1" rustc --locked --no-default-features --target-dir "$2" -- -L "$3" "-Clink-arg=-Wl,-rpath,$3"
rm -rf "$4/fmq"
mkdir -p "$4"
cp -R fmq "$4"
cp "$2/debug/lib_fmq.so" "$4/fmq/_fmq.abi3.so"
