#!/bin/sh
# Builds the release wheel and the source distribution into dist/.
# zig compiles libzmq and links against the symbols of glibc 2.34, whatever this system has.
set -eu
cd "$(dirname "$0")/../bindings/python"

PLATFORM=manylinux_2_34
dist=../../dist
# An exiting Python ends its daemon threads with glibc's unwinder, and zig's own would crash on that one's state.
unwinder=$(realpath "$(cc -print-file-name=libgcc_s.so.1)")

rm -f $dist/libfmq-*
maturin build --zig --compatibility $PLATFORM --auditwheel check --out $dist -- "-Clink-arg=$unwinder"
maturin sdist --out $dist
auditwheel show $dist/libfmq-*-${PLATFORM}_*.whl
