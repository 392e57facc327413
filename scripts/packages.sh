#!/bin/sh
# Builds a tarball into dist/packages/, and a .deb and a .rpm where their tools are. Its arguments go to cmake.
# It shares no folder with the other builds, since its flags keep this host's paths out of the binaries.
set -eu
cd "$(dirname "$0")/.."

# leave_out <folder> <the name that binaries have for it>. Where two match, the later one counts.
leave_out() {
    rust_flags="${rust_flags:+$rust_flags$(printf '\037')}--remap-path-prefix=$1=$2"
    c_flags="${c_flags-} \"-ffile-prefix-map=$1=$2\""
}
leave_out "$PWD" libfmq
leave_out "${CARGO_HOME:-$HOME/.cargo}" cargo
leave_out "$(rustc --print sysroot)" rust
export CARGO_ENCODED_RUSTFLAGS="$rust_flags" CC_SHELL_ESCAPED_FLAGS=1
export CFLAGS="${CFLAGS-}$c_flags" CXXFLAGS="${CXXFLAGS-}$c_flags"

# Debian's folder for each architecture would mean nothing in the .rpm.
[ ! -e /etc/debian_version ] || set -- -DCMAKE_INSTALL_LIBDIR=lib "$@"
# With this prefix, the CMake packages also work when found through the link /lib. A site's FairLogger would tie them to
# its folder. The Fortran module goes as source, since gfortran puts this folder's path into its messages.
cmake -B build-packages -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=/usr -DFMQ_BUILD_TESTS=OFF -DFMQ_CPP=ON \
    -DFMQ_FAIRLOGGER=BUILTIN -DFMQ_FORTRAN=OFF "$@"
cmake --build build-packages --parallel "$(nproc)"

rm -rf dist/packages
cpack --config build-packages/CPackConfig.cmake -B dist/packages
rm -r dist/packages/_CPack_Packages
