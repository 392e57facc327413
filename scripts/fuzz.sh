#!/bin/sh
# fuzz.sh SECONDS [TARGET...]: runs each target, or all, for that long. Corpora and findings stay in target/fuzz/.
set -eu
cd "$(dirname "$0")/.."

seconds=$1
shift
[ $# -gt 0 ] || set -- $(ls fuzz/seeds)
for target; do
    [ -d "fuzz/seeds/$target" ] || { echo "There is no target $target. Choose from:" $(ls fuzz/seeds) >&2 && exit 2; }
done

# What cargo-fuzz passes, all of which a stable compiler takes. Naming the host keeps it away from build scripts.
host=$(rustc --print host-tuple)
coverage="level=4 inline-8bit-counters pc-table trace-compares"
RUSTFLAGS="-Cpasses=sancov-module $(printf -- '-Cllvm-args=-sanitizer-coverage-%s ' $coverage)" \
    cargo build --locked --package fmq-fuzz --features libfuzzer --target "$host" --target-dir target/fuzz \
    --config profile.dev.opt-level=1

for target; do
    echo "==== $target"
    mkdir -p "target/fuzz/corpus/$target"
    FMQ_FUZZ_TARGET=$target "target/fuzz/$host/debug/fmq-fuzz" -max_total_time="$seconds" -max_len=8192 -timeout=120 \
        -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="target/fuzz/$target-" \
        "target/fuzz/corpus/$target" "fuzz/seeds/$target"
done
