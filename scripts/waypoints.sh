#!/bin/sh
# waypoints.sh <pytest file>: runs the campaign or the benchmark of waypoints, with the release build.
set -eu
cd "$(dirname "$0")/.."

export FMQ_BUILD="${FMQ_BUILD:-$PWD/build-release}"
export PATH="$FMQ_BUILD/bin:$PWD/.tools/bin:$PATH" PYTHONPATH="$PWD/ctest/harness:$PWD/ctest/waypoints"
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX="$FMQ_BUILD/pycache"
exec ctest/harness/isolated.sh python3 -m pytest --quiet -p fmq_testing -p no:cacheprovider "$@"
