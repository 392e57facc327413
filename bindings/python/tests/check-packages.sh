#!/bin/sh
# check-packages.sh [wheel] [sdist] [git]
# Installs the wheel and the source distribution in dist/, and the last commit by its git URL. Each goes into a new
# environment outside the checkout, and runs an example and a readout chain there.
# The wheel also runs all the tests.
set -eu

project=$(cd "$(dirname "$0")/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$project/bindings/python/examples/hello.py" "$project/bindings/python/examples/carry.py" .
head --bytes 20000003 /dev/urandom >input

# check <name> <what pip installs>
check() {
    echo "==== $1"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --no-cache-dir "$2"
    "$1/bin/python" hello.py | grep 'hello through shmem'
    "$1/bin/python" carry.py input "$1/output"
    cmp input "$1/output"

    package=$("$1/bin/python" -c 'import fmq; print(fmq.__path__[0])')
    [ "$(nm --dynamic --defined-only "$package"/_fmq.*.so | awk '{ print $3 }')" = PyInit__fmq ]
    [ -z "$(nm --dynamic --undefined-only "$package"/_fmq.*.so | grep ' fmq_')" ]
    (cd "$package" && ls py.typed _fmq.pyi licenses/NOTICE licenses/LICENSE-MIT licenses/third-party/libzmq/LICENSE \
        licenses/third-party/pyo3-*/LICENSE-MIT >/dev/null)
}

for route in ${*:-wheel sdist git}; do
    case $route in
    wheel)
        check wheel "$project"/dist/libfmq-*.whl
        PYTHONPATH=$(dirname "$package") python3 -m pytest --quiet "$project/bindings/python/tests"
        ;;
    sdist) check sdist "$project"/dist/libfmq-*.tar.gz ;;
    git) check git "git+file://$project#subdirectory=bindings/python" ;;
    *) echo "$route is none of wheel, sdist and git" >&2 && exit 1 ;;
    esac
done
echo "The packages work."
