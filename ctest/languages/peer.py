#!/usr/bin/env python3
"""The peer in Python: see CMakeLists.txt and exchange.sh."""

import sys
from itertools import count, cycle, islice

import fmq

PATIENCE = 20.0
SIZES = [[0], [1], [63], [1048579], [8, 0, 4096]]


def main(role: str, kind: str, session: str) -> None:
    numbers = count()
    messages = [
        [bytes(islice(cycle(range(251)), n, n + size)) for size, n in zip(sizes, numbers, strict=False)]
        for sizes in SIZES
    ]
    with fmq.Transport(kind, session=session) as transport:
        if role == "send":
            channel = transport.channel("pair", connect=f"ipc://@{session}")
            for parts in messages:
                channel.send(parts, timeout=PATIENCE)
            channel.receive(timeout=PATIENCE)
        else:
            channel = transport.channel("pair", bind=f"ipc://@{session}")
            for parts in messages:
                if [bytes(part) for part in channel.receive_parts(timeout=PATIENCE)] != parts:
                    sys.exit("peer in Python: wrong bytes")
            channel.send(b"", timeout=PATIENCE)


if __name__ == "__main__":
    main(*sys.argv[1:])
