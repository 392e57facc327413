#!/bin/sh
# bench.sh <FairMQ's prefix, or ""> [arguments of benches/run.py]: installs build-release/, and times that copy.
set -eu
cd "$(dirname "$0")/.."

fairmq=${1:+$(realpath "$1")}
shift
prefix=$PWD/build-bench/prefix

cmake --install build-release --prefix "$prefix" >/dev/null
cmake -S benches -B build-bench -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-g -DCMAKE_PREFIX_PATH="$prefix" \
    -U 'Fair*_DIR' -DFAIRMQ="$fairmq" >/dev/null
cmake --build build-bench --parallel "$(nproc)" >/dev/null
exec python3 benches/run.py --programs build-bench --fairmq "$fairmq" "$@"
