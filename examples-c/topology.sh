# Shared by the start scripts, which are run as: start.sh [shmem|zeromq] [flags for every device]
#
# The devices run in a fresh folder and session, so that addresses such as ipc://data collide with nothing.
# However the script ends, it leaves no device behind.

set -eu

transport=${1:-shmem}
common_flags=("${@:2}")
here=$(cd "$(dirname "$0")" && pwd)
run_folder=$(mktemp -d)
cd "$run_folder"

declare -A running=() # The id of each device, by its pid.
declare -A services=()

# start <id> <program> [flags]: starts a device that ends by itself.
start() {
    local program=$here/$2
    # libfmq's own programs are in its build folder, or else installed.
    [[ $2 != fairmq-* ]] || program=$(PATH=$here/../../bin:$PATH command -v "$2" || echo "$2")
    # setsid keeps Ctrl-C from the device, which would take this script's signal for a second one, and end abruptly.
    setsid setpriv --pdeathsig TERM "$program" --id "$1" --transport "$transport" --session "${run_folder##*/}" \
        --control static --severity warn "${@:3}" "${common_flags[@]}" <&0 &
    running[$!]=$1
}

# serve <id> <program> [flags]: starts a device that runs until the others have ended.
serve() {
    start "$@"
    services[$!]=$1
}

# Forgets the devices that have ended, and fails if one of them did.
reap() {
    local pid status failed=0
    for pid in "${!running[@]}"; do
        kill -0 "$pid" 2>/dev/null && continue
        wait "$pid" && status=0 || status=$?
        # A device that is stopped before it catches signals ends with 143.
        if ((status != 0 && !(status == 143 && ${stopping-0}))); then
            echo "${running[$pid]} failed with status $status" >&2
            failed=1
        fi
        unset "running[$pid]"
    done
    return $failed
}

# wait_until <command>: exits if a device fails meanwhile.
wait_until() {
    until "$@"; do
        sleep 0.02
        reap || exit 1
    done
}

only_services_run() {
    local pid
    for pid in "${!services[@]}"; do
        [[ -v running[$pid] ]] || { echo "${services[$pid]} ended early" >&2 && exit 1; }
    done
    ((${#running[@]} == ${#services[@]}))
}

finish() {
    wait_until only_services_run
}

stop_all() {
    local status=$? stopping=1 patience=$((SECONDS + 10))
    trap '' HUP INT TERM
    ((${#running[@]} == 0)) || kill -TERM "${!running[@]}" 2>/dev/null || true
    while ((${#running[@]} > 0)); do
        ((SECONDS < patience)) || kill -KILL "${!running[@]}" 2>/dev/null || true
        sleep 0.02
        reap || ((status != 0)) || status=1
    done
    rm -rf "$run_folder"
    exit "$status"
}

trap stop_all EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
