#!/bin/sh
# exchange.sh <sender> <receiver> <transport>: runs two peers of this folder, in a session of their own.
#
# A peer takes: send|receive <transport> <session>. It meets the other at ipc://@<session>, on a pair. The receiver
# answers with an empty message once it has found each byte right. Each wait ends after 20 s.
set -eu

session=languages-$(cat /proc/sys/kernel/random/uuid)
"./peer-$2" receive "$3" "$session" &
receiver=$!
sent=0
"./peer-$1" send "$3" "$session" || sent=$?
wait $receiver
exit $sent
