#!/bin/sh
# Installs the build in $BUILD, moves the installation, and runs one check against it outside the checkout.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$CMAKE" --install "$BUILD" --prefix "$scratch/installed" >/dev/null
prefix=$scratch/moved
mv installed "$prefix"
cp -R "$here/consumer" .

check_consumer() {
    ldd "$1" | grep "libfmq.so.1 => $prefix/"
    [ "$("$1")" = "libfmq $VERSION carried: hello" ]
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
        ldd build/$program | grep "libfairmq.so.* => $prefix/"
        [ "$(build/$program)" = "[INFO] FairMQ $FAIRMQ_VERSION carried: hello" ]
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
    cd "$prefix/share/doc/fmq"
    ls LICENSE-APACHE LICENSE-MIT NOTICE
    grep 'Mozilla Public License' third-party/libzmq/LICENSE
    grep '^libc ' third-party/crates.txt
    while read -r name version _; do
        version=${version#v}
        ls "third-party/$name-${version%:}"/*
    done <third-party/crates.txt
}

"$1"
