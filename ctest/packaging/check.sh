#!/bin/sh
# check.sh <check> [<prefix>]: runs one check against an installation, outside the checkout.
# With no prefix, it installs the build in $BUILD, and moves the installation.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
project=$(cd "$here/../.." && pwd)
demo_targets="example-readout-readout example-readout-builder example-readout-sender example-readout-receiver"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

prefix=${2:-$scratch/moved}
if [ $# -eq 1 ]; then
    "$CMAKE" --install "$BUILD" --prefix "$scratch/installed" >/dev/null
    mv installed "$prefix"
fi
cp -R "$here/consumer" .

check_consumer() {
    ldd "$1" | grep "libfmq.so.1 => $prefix/"
    [ "$("$1")" = "libfmq $VERSION carried: hello" ]
}

check_cpp_consumer() {
    ldd "$1" | grep "libfairmq.so.* => $prefix/"
    [ "$("$1")" = "[INFO] FairMQ $FAIRMQ_VERSION carried: hello" ]
}

# carry_a_file <the folder of the fmq program> <the build folder of examples-c>
carry_a_file() {
    head --bytes 20000003 /dev/urandom >input
    PATH=$1:$PATH INPUT=input OUTPUT=output "$2/readout/demo.sh"
    cmp input output
}

demo() {
    "$CMAKE" -S "$prefix/share/fmq/examples-c" -B build -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build build --target $demo_targets
    carry_a_file "$prefix/bin" build
}

# The embedder's own CMakeLists.txt checks what it gets. It needs no build for that.
embedding() {
    "$CMAKE" -S "$here/embedder" -B build -DFETCHCONTENT_SOURCE_DIR_FMQ="$project"
}

fetch_content() {
    cp -R "$here" user
    "$CMAKE" -S user/embedder -B build -DURL="file://$project" -DCOMMIT="$(git -C "$project" rev-parse HEAD)" \
        ${CARGO_TARGET_DIR:+"-DFMQ_CARGO_TARGET_DIR=$CARGO_TARGET_DIR"}
    "$CMAKE" --build build --parallel "$(nproc)" --target all $demo_targets
    prefix=$scratch/build/_deps/fmq-build
    check_consumer build/in-c
    check_consumer build/in-fortran
    check_cpp_consumer build/in-cpp
    carry_a_file "$prefix/bin" build/examples-c
}

find_package() {
    "$CMAKE" -S consumer -B build -DCMAKE_PREFIX_PATH="$prefix" -DWANTED_VERSION="$VERSION"
    "$CMAKE" --build build
    check_consumer build/consumer
}

fortran() {
    cp -R "$here/fortran-consumer" .
    "$CMAKE" -S fortran-consumer -B build -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build build
    check_consumer build/consumer
}

# As if another compiler had built the installation.
fortran_from_source() {
    sed -i 's/STREQUAL "[^"]*"/STREQUAL "Another 1.0"/' "$prefix/$LIBDIR/cmake/fmq/fmqFortran.cmake"
    rm -r "$prefix/$LIBDIR/libfmq-fortran.a" "$prefix/$LIBDIR/fmq/fortran"
    fortran
}

pkg_config() {
    export PKG_CONFIG_LIBDIR="$prefix/$LIBDIR/pkgconfig"
    pkg-config --exact-version="$VERSION" fmq
    "$CC" consumer/main.c $(pkg-config --cflags --libs fmq) -Wl,-rpath,"$(pkg-config --variable=libdir fmq)" -o program
    check_consumer ./program
}

fairmq_package() {
    "$CMAKE" -S "$here/cpp-consumer" -B build -DCMAKE_PREFIX_PATH="$prefix" -DPRESENTED="$FAIRMQ_VERSION"
    "$CMAKE" --build build
    for program in by-target by-name by-older-name; do
        check_cpp_consumer build/$program
    done
}

# One area is enough to show that the suite stands on its own.
conformance_suite() {
    "$CMAKE" -S "$here/.." -B build -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build build --target test-abi
    "$CTEST" --test-dir build --label-regex '^abi$' --no-tests=error --output-on-failure
}

# The exported symbols are exactly the header's functions.
exports() {
    nm --dynamic --defined-only "$prefix/$LIBDIR/libfmq.so.1" | awk '{ print $3 }' | sort >exported
    "$CC" -E -P "$prefix/include/fmq.h" | grep -o 'fmq_[a-z0-9_]*(' | tr -d '(' | sort >declared
    grep -qx fmq_version declared
    diff -u declared exported
}

notices() {
    cd "$prefix/share/doc/libfmq"
    ls LICENSE-APACHE LICENSE-MIT NOTICE
    grep 'Mozilla Public License' third-party/libzmq/LICENSE
    grep '^libc ' third-party/crates.txt
    while read -r name version _; do
        version=${version#v}
        ls "third-party/$name-${version%:}"/*
    done <third-party/crates.txt
}

"$1"
