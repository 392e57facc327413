#!/bin/sh
# release.sh [tarball] [deb] [rpm] [git]: the checks of a release, which take too long for every commit.
# Each package of `make packages` is unpacked outside the checkout, and git is the last commit through FetchContent.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
project=$(cd "$here/../.." && pwd)
packages=$project/dist/packages
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

setting() {
    sed -n "s/^$1:[A-Z]*=//p" "$project/build-packages/CMakeCache.txt"
}
CMAKE=cmake CC=$(setting CMAKE_C_COMPILER) LIBDIR=$(setting CMAKE_INSTALL_LIBDIR)
VERSION=$(setting CMAKE_PROJECT_VERSION) FAIRMQ_VERSION=$(setting FMQ_FAIRMQ_VERSION)
export CMAKE CC LIBDIR VERSION FAIRMQ_VERSION

# check <prefix>
check() {
    if grep --recursive --files-with-matches --fixed-strings -e "$project" -e "${CARGO_HOME:-$HOME/.cargo}" "$1"; then
        echo "These files have paths of this host." >&2
        exit 1
    fi
    for check in notices exports demo find_package fairmq_package fortran; do
        "$here/check.sh" $check "$1"
    done
}

for route in ${*:-tarball deb rpm git}; do
    echo "==== $route"
    mkdir "$route"
    case $route in
    tarball)
        tar --extract --file "$packages"/*.tar.gz --directory tarball --strip-components 1
        check "$scratch/tarball"
        ;;
    deb)
        dpkg-deb --raw-extract "$packages"/*.deb deb
        grep '^Depends:.*libboost-program-options.*libc6' deb/DEBIAN/control
        grep '^libfmq 1 libfmq' deb/DEBIAN/shlibs
        grep ldconfig deb/DEBIAN/postinst
        check "$scratch/deb/usr"
        ;;
    rpm)
        rpm --query --package --provides "$packages"/*.rpm | grep '^libfmq.so.1()'
        rpm --query --package --requires "$packages"/*.rpm | grep '^libboost_program_options.so'
        rpm2archive - <"$(echo "$packages"/*.rpm)" | tar --extract --gzip --directory rpm
        check "$scratch/rpm/usr"
        ;;
    git) "$here/check.sh" fetch_content ;;
    *) echo "$route is none of tarball, deb, rpm and git" >&2 && exit 1 ;;
    esac
done
echo "The packages work."
