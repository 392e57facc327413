#!/bin/sh
# Every check, the quickest first. One that fails does not stop the rest. `make test` installs the tools and runs this.
set -eu
cd "$(dirname "$0")/.."

failed=""
skipped=""

step() {
    printf '\n==== %s\n' "$*"
    "$@" || failed="$failed\n    $*"
}

# on_files <extensions> <command>: runs the command on the project's sources, with or without git.
on_files() {
    extensions=$1
    shift
    find . -regextype posix-extended \( -name '.?*' -o -path './build*' -o -path ./target -o -path ./include/fmq.h \) \
        -prune -o -regex ".*\.($extensions)" -exec "$@" {} +
}

# conformance release|asan [arguments of ctest]. Most cases mainly wait, so more run at once than there are cores.
conformance() {
    flavour=$1
    shift
    results="$PWD/build-$flavour/results.xml"
    FMQ_WARNINGS_AS_ERRORS=ON scripts/build.sh "$flavour" &&
        ctest --test-dir "build-$flavour" --output-on-failure --no-tests=error --parallel $(($(nproc) * 2)) \
            --output-junit "$results" "$@" &&
        skipped="$skipped$(sed -n 's/.*<testcase name="\([^"]*\)".* status="notrun".*/\\n    \1/p' "$results" | tr -d '\n')"
}

step cargo fmt --all --check
step on_files 'c|h|cpp' clang-format --dry-run --Werror
step on_files 'py|pyi' ruff format --check
step on_files 'py|pyi' ruff check
# numpy's stubs accept any buffer only from Python 3.12 on.
step on_files 'py|pyi' mypy --strict --python-version 3.12 --cache-dir .tools/mypy-cache
step on_files 'f90|F90' fortitude --quiet check
step scripts/header.sh --check
step cargo clippy --locked --workspace --all-targets -- -D warnings

step cargo test --locked --workspace --exclude fmq-python
step conformance release
step conformance asan --label-regex '^(c|cpp|fortran)$'

# ctest counts a case as passed if this host cannot run it.
if [ -n "$skipped" ]; then
    printf '\nNot run, for want of root or of namespaces:%b\n' "$skipped" >&2
    [ -z "${FMQ_NO_SKIPS:-}" ] || failed="$failed\n    FMQ_NO_SKIPS is set, and not every case could run"
fi
if [ -n "$failed" ]; then
    printf '\nFailed:%b\n' "$failed" >&2
    exit 1
fi
printf '\nAll checks%s passed.\n' "${skipped:+ that could run}"
