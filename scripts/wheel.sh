#!/bin/sh
# Builds the release wheel and the source distribution into dist/.
# zig compiles libzmq and links against the symbols of glibc 2.34, whatever this system has.
set -eu
cd "$(dirname "$0")/../bindings/python"

PLATFORM=manylinux_2_34
dist=../../dist

rm -f $dist/libfmq-*
maturin build --zig --compatibility $PLATFORM --auditwheel check --out $dist
maturin sdist --out $dist
auditwheel show $dist/libfmq-*-${PLATFORM}_*.whl
