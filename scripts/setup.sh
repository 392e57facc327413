#!/bin/sh
# Installs what is missing for each purpose given: build, header, bench, brokers, wheel or test.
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

missing=""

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
    echo "Installing:$missing"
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

# Installing Debian's package would also start a Prometheus server.
install_promtool() {
    ! has promtool && [ ! -x .tools/bin/promtool ] || return 0
    has apt-get || die "Install promtool, which comes with Prometheus, and try again."
    folder=$(mktemp -d)
    mkdir -p "$folder/lists/partial" .tools/bin
    apt="apt-get --quiet=2 --option Dir::State::Lists=$folder/lists --option Dir::Cache=$folder"
    chmod 755 "$folder"
    # A release may have it in a package of its own.
    (cd "$folder" && $apt update && { $apt download promtool 2>/dev/null || $apt download prometheus; })
    dpkg-deb --fsys-tarfile "$folder"/*.deb | tar --extract --directory .tools --strip-components 2 ./usr/bin/promtool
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
for purpose in "$@"; do
    case $purpose in
    build)
        need cmake has cmake
        need util-linux has setpriv
        need libboost-container-dev links boost_container
        need libboost-date-time-dev links boost_date_time
        need libboost-filesystem-dev links boost_filesystem
        need libboost-program-options-dev links boost_program_options
        need libboost-regex-dev links boost_regex
        need libfmt-dev links fmt
        ;;
    bench)
        need gfortran has gfortran
        need python3-venv python3 -c 'import ensurepip'
        ;;
    wheel) need python3-venv python3 -c 'import ensurepip' ;;
    test)
        need gfortran has gfortran
        need clang-format has clang-format
        need etcd-client has etcdctl
        need etcd-server has etcd
        need graphviz has dot
        need slurm-wlm-basic-plugins has_slurm_libraries
        need tmux has tmux
        need pkgconf has pkg-config
        ;;
    esac
    case $purpose in
    brokers | test)
        need iproute2 env PATH="$PATH:/usr/sbin:/sbin" ip -Version
        need openssl has openssl
        need python3-qpid-proton /usr/bin/python3 -c 'import proton'
        need python3-venv python3 -c 'import ensurepip'
        ;;
    esac
done
install_missing

for purpose in "$@"; do
    case $purpose in
    header) install_cbindgen ;;
    brokers)
        install_python_tools requirements.txt
        install_rabbitmq
        ;;
    bench) install_python_tools requirements.txt ;;
    wheel)
        install_python_tools requirements.txt
        install_python_tools requirements-wheel.txt
        ;;
    test)
        install_rust_linters
        install_promtool
        install_python_tools requirements.txt
        unpack_slurm
        install_rabbitmq
        ;;
    esac
done
