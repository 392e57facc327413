#!/bin/sh
# build.sh release|asan [arguments of cmake --build]: builds build-release/ or build-asan/.
# Both use target/, as plain cargo does, so that libzmq compiles once for each profile.
set -eu
cd "$(dirname "$0")/.."

flavour=$1
shift
case $flavour in
release) options="-DCMAKE_BUILD_TYPE=Release" ;;
asan) options="-DCMAKE_BUILD_TYPE=Debug -DFMQ_SANITIZE=ON -DFMQ_CRASH_POINTS=ON" ;;
esac

cmake -B "build-$flavour" $options -DFMQ_CARGO_TARGET_DIR="$PWD/target" -DCMAKE_TARGET_MESSAGES=OFF \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_COMPILE_WARNING_AS_ERROR="${FMQ_WARNINGS_AS_ERRORS-OFF}" >/dev/null
cmake --build "build-$flavour" --parallel "$(nproc)" "$@"
