"""swapping_sender.py TRANSPORT LIFE: sends numbered messages through a swap until it is killed."""

import itertools
import sys

from numbering import ADDRESS, numbered

import fmq

channel = fmq.Transport(sys.argv[1], id="sender").channel(
    "push", connect=ADDRESS, swapSize="3MB", swapDir="swap", swapHighBytes="1MB", sndBufSize=50
)
print("sending", flush=True)
for number in itertools.count():
    channel.send(numbered(number, int(sys.argv[2])))
