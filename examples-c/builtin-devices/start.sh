#!/bin/bash
# bsampler -> splitter -> two proxies -> merger -> multiplier -> both of two sinks, with no code of your own
source "$(dirname "$0")/../topology.sh"

input() { echo "name=data-in,type=pull,method=connect$(printf ',address=ipc://%s' "$@")"; }
output() { echo "name=data-out,type=push,method=bind$(printf ',address=ipc://%s' "$@")"; }

serve splitter fairmq-splitter --channel-config "$(input sampled)" "$(output split1 split2)"
serve merger fairmq-merger --channel-config "$(input passed1 passed2)" "$(output merged)"
serve multiplier fairmq-multiplier --out-channel data-out --channel-config "$(input merged)" "$(output copy1 copy2)"
# --max-iterations 9 stands for 10 messages.
for n in 1 2; do
    serve proxy$n fairmq-proxy --channel-config "$(input split$n)" "$(output passed$n)"
    start sink$n fairmq-sink --max-iterations 9 --multipart true --out-filename sink$n \
        --in-channel data-in --channel-config "$(input copy$n)"
done
start sampler fairmq-bsampler --max-iterations 9 --multipart true --num-parts 2 --msg-size 1000 --memset true \
    --out-channel data-out --channel-config "$(output sampled)"
finish

for sink in sink1 sink2; do
    echo "$sink: $(wc -c <$sink) bytes"
done
