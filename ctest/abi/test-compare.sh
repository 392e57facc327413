#!/bin/sh
# test-compare.sh <libfmq.so>: compare.sh must refuse each kind of break, and accept each kind of addition.
set -eu

here=$(dirname "$0")
library=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# compare <a sed script that changes the header>
compare() {
    printf '==== %s\n' "$1"
    sed "$1" "$here/released.h" >"$scratch/fmq.h"
    status=0
    "$here/compare.sh" "$scratch/fmq.h" "$library" >"$scratch/report" 2>&1 || status=$?
    cat "$scratch/report"
    return $status
}

# refuses <a sed script> <what the report must name>
refuses() {
    if compare "$1"; then
        exit 1
    fi
    grep --quiet 'may only grow' "$scratch/report"
    grep --quiet "$2" "$scratch/report"
}

accepts() {
    compare "$1"
    if cmp --silent "$here/released.h" "$scratch/fmq.h"; then
        exit 1
    fi
}

refuses '/ fmq_channel_free(/d' fmq_channel_free
refuses '/ fmq_channel_send(/s/int32_t/int64_t/' fmq_channel_send
refuses '/ fmq_channel_send(/s/int32_t/uint32_t/' fmq_channel_send
refuses '/ fmq_channel_free(/s/)/, int flags)/' fmq_channel_free
refuses '/ fmq_channel_free(/s/struct fmq_channel/struct fmq_device/' fmq_channel_free
refuses '/ fmq_channel_free(/s/struct/const struct/' fmq_channel_free
refuses 's/size_t fmq_message_size/uint32_t fmq_message_size/' fmq_message_size
refuses '/(\*fmq_free_fn)/s/, void \*hint//' fmq_free_fn
refuses 's/FMQ_DONE 100/FMQ_DONE 101/' FMQ_DONE
refuses '/define FMQ_DONE/d' FMQ_DONE
refuses 's/FMQ_TIMEOUT = 1/FMQ_TIMEOUT = 99/' FMQ_TIMEOUT
refuses '/FMQ_TIMEOUT = 1/d' FMQ_TIMEOUT
refuses 's/} fmq_block;/int more; &/' fmq_block
refuses 's/^ *void \*data;/void *hint;/; t; s/^ *void \*hint;/void *data;/' fmq_block
# An addition must not hide a break in the same function.
refuses 's/} fmq_result;/FMQ_ERROR_NEW = 999, &/; / fmq_channel_send(/s/int32_t/uint32_t/' fmq_channel_send

accepts 's/^#define FMQ_DONE.*/&\n#define FMQ_NEW 1/'
accepts 's/} fmq_result;/FMQ_ERROR_NEW = 999, &/'
accepts '/ fmq_channel_send(/s/timeout_ms/renamed/'

# From here on, the library is another: the released functions, plus one or less one.
real=$library
library=$scratch/libfmq.so
stubs() {
    nm --dynamic --defined-only "$real" | awk '{ print "void " $3 "(void) {}" }' | sed "$1" |
        gcc -shared -fPIC -x c - -o "$library"
}
stubs '1i void fmq_new(void) {}'
accepts '/ fmq_channel_free(/a void fmq_new(struct fmq_channel *channel);'
stubs '/ fmq_channel_free(/d'
refuses '' fmq_channel_free
