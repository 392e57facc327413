#!/bin/sh
# Several hosts on one: network namespaces on a bridge. hosts.h and hosts.py offer this to C and to pytest.
#
#   hosts.sh enter COMMAND...   runs the command as the first process of new pid, network and mount namespaces
#
# The other verbs work only under that command, so the real network is never touched. N is 1 to 253.
#
#   add N, remove N     Host N is "hostN" at 10.77.0.N, with a /dev/shm and an FMQ_RUNTIME_DIR of its own. All other
#                       files are shared. The command itself is at 10.77.0.254.
#   on N COMMAND...     becomes the command, on that host
#   cut N, heal N       While it is cut off, its packets vanish both ways, and neither end is told.
set -eu
PATH=$PATH:/usr/sbin:/sbin

state=/run/fmq-hosts
verb=$1
shift

case $verb in
enter)
    options="--pid --fork --kill-child --mount-proc --net"
    [ "$(id -u)" -eq 0 ] || options="--map-root-user $options"
    if ! unshare $options ip link add name probe type veth; then
        echo "Not run: this test needs namespaces, veth devices and iproute2." >&2
        exit 77
    fi
    exec unshare $options "$0" prepare "$@"
    ;;
prepare) [ $$ -eq 1 ] && [ "$(ip -oneline address | wc -l)" -eq 0 ] ;;
*) [ -d $state ] ;;
esac || {
    echo "$0 $verb works only under: $0 enter COMMAND" >&2
    exit 1
}

on_switch() {
    nsenter --net=$state/switch ip -batch -
}

case $verb in
prepare)
    mount -t tmpfs -o mode=755 run /run
    mount -t tmpfs shm /dev/shm
    export FMQ_RUNTIME_DIR=/run
    mkdir $state
    touch $state/switch
    mount --bind /proc/self/ns/net $state/switch
    { echo "127.0.0.1 localhost $(uname -n)" && seq 253 | sed 's/.*/10.77.0.& host&/'; } >$state/names
    mount --bind $state/names /etc/hosts
    on_switch <<END
link set lo up
link add name switch address 02:00:00:00:00:fe type bridge
address add 10.77.0.254/24 dev switch
link set switch up
END
    exec "$@"
    ;;
add)
    mkdir $state/$1 $state/$1/shm $state/$1/run
    mount -t tmpfs shm $state/$1/shm
    touch $state/$1/net
    # A host that is added again keeps its hardware address, as after a reboot.
    unshare --net=$state/$1/net ip -batch - <<END
link set lo up
link add name eth0 address 02:00:00:00:00:$(printf %02x "$1") type veth peer name port$1 netns 1
address add 10.77.0.$1/24 dev eth0
link set eth0 up
route add default via 10.77.0.254
END
    echo "link set port$1 master switch up" | on_switch
    ;;
remove)
    echo "link delete port$1" | on_switch
    umount --lazy $state/$1/net $state/$1/shm
    rm -r $state/$1
    ;;
on)
    host=$1
    shift
    export FMQ_RUNTIME_DIR=$state/$host/run
    exec nsenter --net=$state/$host/net unshare --mount --uts sh -euc \
        "mount --bind $state/$host/shm /dev/shm; hostname host$host; exec \"\$@\"" sh "$@"
    ;;
cut) echo "link set port$1 nomaster" | on_switch ;;
heal) echo "link set port$1 master switch" | on_switch ;;
*)
    echo "$0: unknown verb: $verb" >&2
    exit 1
    ;;
esac
