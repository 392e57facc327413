#!/bin/sh
# Every check. One that fails does not stop the rest. `make test` installs the tools and runs this.
set -eu
cd "$(dirname "$0")/.."

failed=""

step() {
    printf '\n==== %s\n' "$*"
    "$@" || failed="$failed\n    $*"
}

# on_files <extensions> <command>: runs the command on the project's sources, with or without git.
on_files() {
    extensions=$1
    shift
    find . -regextype posix-extended \( -name '.?*' -o -path './build*' -o -path ./target -o -path ./include/fmq.h \
        -o -path ./ctest/abi/released.h \) -prune -o -regex ".*\.($extensions)" -exec "$@" {} +
}

build() {
    FMQ_WARNINGS_AS_ERRORS=ON nice scripts/build.sh "$1"
}

# conformance release|asan [arguments of ctest]. Most cases mainly wait, so more run at once than there are cores.
conformance() {
    flavour=$1
    shift
    ctest --test-dir "build-$flavour" --output-on-failure --no-tests=error --parallel $(($(nproc) * 2)) \
        --output-junit results.xml "$@"
}

# collect <a process in the background> <the file that has its output>
collect() {
    status=0
    wait "$1" || status=$?
    cat "$2"
    return $status
}

step cargo fmt --all --check
step on_files 'c|h|cpp' clang-format --dry-run --Werror
step on_files 'py|pyi' ruff format --check
step on_files 'py|pyi' ruff check
# numpy's stubs accept any buffer only from Python 3.12 on.
step on_files 'py|pyi' mypy --strict --python-version 3.12 --cache-dir .tools/mypy-cache
step on_files 'f90|F90' fortitude --quiet check
step scripts/header.sh --check
step build release

# The cases leave the cores half idle, so the other builds run meanwhile.
conformance release >build-release/results.log 2>&1 &
release_cases=$!
step nice cargo clippy --locked --workspace --all-targets -- -D warnings
step nice cargo test --locked --workspace --exclude fmq-python
step build asan
step collect $release_cases build-release/results.log
# The sanitizer's check of virtual tables needs a pipe, and this case uses up all descriptors. It still runs in C.
step conformance asan --label-regex '^(c|cpp|fortran)$' --exclude-regex '^cpp-faults.hundreds_of_peers'

# ctest counts a case as passed if this host cannot run it.
skipped=$(sed -n 's/.*<testcase name="\([^"]*\)".* status="notrun".*/\\n    \1/p' build-release/results.xml \
    build-asan/results.xml | tr -d '\n')
if [ -n "$skipped" ]; then
    printf '\nNot run, for want of root, of namespaces or of RabbitMQ:%b\n' "$skipped" >&2
    [ -z "${FMQ_NO_SKIPS:-}" ] || failed="$failed\n    FMQ_NO_SKIPS is set, and not every case could run"
fi
if [ -n "$failed" ]; then
    printf '\nFailed:%b\n' "$failed" >&2
    exit 1
fi
printf '\nAll checks%s passed.\n' "${skipped:+ that could run}"
