#!/bin/sh
# Installs what is missing for each purpose given: build, header, bench, tree, brokers, wheel, packages or test.
# System packages come from apt, and pinned tools go into .tools/. With nothing missing, it needs no network.
set -eu
cd "$(dirname "$0")/.."

CBINDGEN_VERSION=0.29.4
RABBITMQ_VERSION=4.2.5

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

links() {
    echo 'int main() {}' | c++ -x c++ - -o /dev/null "-l$1"
}

has_slurm_libraries() {
    has slurmctld || dpkg --status slurm-wlm-basic-plugins
}

purposes=" $* "
missing=""

# is_for <purpose>...: whether any of them was given.
is_for() {
    for purpose in "$@"; do
        case $purposes in *" $purpose "*) return 0 ;; esac
    done
    return 1
}

# need <Debian package> <a command that succeeds if it is there>
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}

install_missing() {
    [ -n "$missing" ] || return 0
    has apt-get || die "Install these, by the names that your system has for them, and try again:$missing"
    install="apt-get update && apt-get install --yes --no-install-recommends$missing"
    echo "Missing:$missing"
    if [ "$(id -u)" -eq 0 ]; then
        DEBIAN_FRONTEND=noninteractive sh -c "$install"
    elif ! { has sudo && sudo sh -c "$install"; }; then
        die "Run this as root, and try again:" "    $install"
    fi
}

install_cbindgen() {
    [ "$(cbindgen --version 2>/dev/null)" = "cbindgen $CBINDGEN_VERSION" ] ||
        cargo install cbindgen --version $CBINDGEN_VERSION --locked --debug --root .tools
}

# Installing these packages would start system services. The tests start their own, and need only the programs.
unpack_slurm() {
    ! has slurmctld || return 0
    version=$(dpkg-query --show --showformat '${Version}' slurm-wlm-basic-plugins)
    [ "$(cat .tools/slurm/version 2>/dev/null)" != "$version" ] || return 0
    mkdir -p .tools/slurm
    (
        cd .tools/slurm
        apt-get download -qq munge "slurmctld=$version" "slurmd=$version" "slurm-client=$version" ||
            die "Run apt-get update as root, and try again."
        for package in *.deb; do
            dpkg-deb --extract "$package" .
            rm "$package"
        done
        for program in usr/sbin/*-wlm; do
            mv "$program" "${program%-wlm}"
        done
        echo "$version" >version
    )
}

install_rust_linters() {
    { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
}

# unpack_program <program> <its Debian package> [<its package in older releases>]
# Installing the package would also start a server.
unpack_program() {
    ! has "$1" && [ ! -x ".tools/bin/$1" ] || return 0
    has apt-get || die "Install $1, and try again."
    folder=$(mktemp -d)
    mkdir -p "$folder/lists/partial" .tools/bin
    apt="apt-get --quiet=2 --option Dir::State::Lists=$folder/lists --option Dir::Cache=$folder"
    chmod 755 "$folder"
    (cd "$folder" && $apt update && { $apt download "$2" 2>/dev/null || $apt download "${3-$2}"; })
    dpkg-deb --fsys-tarfile "$folder"/*.deb | tar --extract --directory .tools --strip-components 2 "./usr/bin/$1"
    rm -rf "$folder"
}

# Debian's RabbitMQ is older than 4.0, which brought AMQP 1.0 as waypoints use it.
install_rabbitmq() {
    [ -z "${FMQ_RABBITMQ:-}" ] && [ ! -x .tools/rabbitmq/lib/rabbitmq/sbin/rabbitmq-server ] || return 0
    if has micromamba; then
        micromamba create --yes --quiet --prefix "$PWD/.tools/rabbitmq" --channel conda-forge \
            rabbitmq-server=$RABBITMQ_VERSION
    else
        printf '%s\n' "The tests of waypoints will not run: they need RabbitMQ 4.2. Install micromamba and try again," \
            "or set FMQ_RABBITMQ to the sbin folder of your own RabbitMQ." >&2
    fi
}

# install_python_tools <a list in scripts/>
install_python_tools() {
    ! cmp --silent "scripts/$1" ".tools/$1" || return 0
    python3 -m venv .tools
    .tools/bin/python -m pip install --quiet --requirement "scripts/$1"
    cp "scripts/$1" .tools/
}

has cargo || die "cargo was not found. Install Rust (https://rustup.rs), and try again."

need build-essential has c++
if is_for build; then
    need cmake has cmake
    need util-linux has setpriv
fi
if is_for bench packages test; then
    need gfortran has gfortran
    need libboost-container-dev links boost_container
    need libboost-date-time-dev links boost_date_time
    need libboost-filesystem-dev links boost_filesystem
    need libboost-program-options-dev links boost_program_options
    need libboost-regex-dev links boost_regex
    need libfmt-dev links fmt
fi
if is_for header tree; then
    need python3 has python3
fi
if is_for bench brokers wheel test; then
    need python3-venv python3 -c 'import ensurepip'
fi
if is_for tree brokers test; then
    need iproute2 env PATH="$PATH:/usr/sbin:/sbin" ip -Version
fi
if is_for brokers test; then
    need openssl has openssl
    need python3-qpid-proton /usr/bin/python3 -c 'import proton'
fi
if is_for packages; then
    need file has file
    need rpm has rpmbuild
fi
if is_for test; then
    need clang-format has clang-format
    need etcd-client has etcdctl
    need graphviz has dot
    need slurm-wlm-basic-plugins has_slurm_libraries
    need tmux has tmux
    need pkgconf has pkg-config
fi
install_missing

if is_for header; then install_cbindgen; fi
if is_for bench brokers wheel test; then install_python_tools requirements.txt; fi
if is_for wheel; then install_python_tools requirements-wheel.txt; fi
if is_for test; then
    install_rust_linters
    unpack_program etcd etcd-server
    unpack_program promtool promtool prometheus
    unpack_slurm
fi
if is_for brokers test; then install_rabbitmq; fi
