#!/bin/sh
# bench.sh [arguments of benches/run.py]: installs build-release/, and times that copy.
# FAIRMQ, ICEORYX2 and AERON may each name the prefix of a peer to set beside it. SCRIPT may name calls.py instead.
set -eu
cd "$(dirname "$0")/.."

prefix=$PWD/build-bench/prefix

# build <name> <the library's prefix>
build() {
    cmake -S benches -B "build-bench/$1" -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-g -DCMAKE_CXX_FLAGS=-g \
        -U 'Fair*_DIR' -DLIBRARY="$2" >/dev/null
    cmake --build "build-bench/$1" --parallel "$(nproc)" >/dev/null
}

cmake --install build-release --prefix "$prefix" >/dev/null
build libfmq "$prefix"
for peer in "fairmq=${FAIRMQ-}" "iceoryx2=${ICEORYX2-}" "aeron=${AERON-}"; do
    name=${peer%%=*}
    [ -n "${peer#*=}" ] || continue
    build "$name" "$(realpath "${peer#*=}")"
    set -- "--$name" "build-bench/$name" "$@"
done
exec python3 "benches/${SCRIPT:-run.py}" --libfmq build-bench/libfmq "$@"
