#!/bin/sh
# bench.sh <FairMQ's prefix, or ""> [arguments of benches/run.py]: installs build-release/, and times that copy.
set -eu
cd "$(dirname "$0")/.."

fairmq=${1:+$(realpath "$1")}
shift
prefix=$PWD/build-bench/prefix

# build <name> <the library's prefix>
build() {
    cmake -S benches -B "build-bench/$1" -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-g -DCMAKE_CXX_FLAGS=-g \
        -U 'Fair*_DIR' -DLIBRARY="$2" >/dev/null
    cmake --build "build-bench/$1" --parallel "$(nproc)" >/dev/null
}

cmake --install build-release --prefix "$prefix" >/dev/null
build libfmq "$prefix"
[ -z "$fairmq" ] || build fairmq "$fairmq"
exec python3 benches/run.py --libfmq build-bench/libfmq ${fairmq:+--fairmq build-bench/fairmq} "$@"
