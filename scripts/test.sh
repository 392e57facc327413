#!/bin/sh
# Every check, the quickest first. `make test` installs the tools and runs this.
set -eu
cd "$(dirname "$0")/.."

step() {
    printf '\n==== %s\n' "$*"
    "$@"
}

# on_files <extensions> <command>: runs the command on the project's sources, with or without git.
on_files() {
    extensions=$1
    shift
    find . -regextype posix-extended \( -name '.?*' -o -path './build*' -o -path ./target -o -path ./include/fmq.h \) \
        -prune -o -regex ".*\.($extensions)" -exec "$@" {} +
}

run_ctest() {
    ctest --output-on-failure --no-tests=error --parallel "$(nproc)" --test-dir "$@"
}

step cargo fmt --check
step on_files 'c|h|cpp' clang-format --dry-run --Werror
step on_files py ruff format --check
step on_files py ruff check
step on_files py mypy --strict --cache-dir .tools/mypy-cache
step scripts/header.sh --check
step cargo clippy --locked --all-targets -- -D warnings

step cargo test --locked

export FMQ_WARNINGS_AS_ERRORS=ON
step scripts/build.sh release
step run_ctest build-release
step scripts/build.sh asan
step run_ctest build-asan --label-regex '^c$'

printf '\nAll checks passed.\n'
