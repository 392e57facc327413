#!/bin/bash
# sampler -> two processors, which share one entry of the JSON file -> sink
source "$(dirname "$0")/../topology.sh"

config=$here/channels.json
serve processor1 processor --mq-config "$config" --config-key processor
serve processor2 processor --mq-config "$config" --config-key processor
start sampler ../1-1/sampler --mq-config "$config" --count 6 --rate 20
start sink ../1-1/sink --mq-config "$config" --count 6
finish
