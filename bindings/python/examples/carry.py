"""`carry.py INPUT OUTPUT` is the chain of `make demo`: four processes, from shared memory to TCP."""

import os
import sys
from multiprocessing import Process
from pathlib import Path

import fmq

BLOCK_SIZE, TIMEOUT, LINGER_MS = 1 << 20, 30, 30_000


def read_out(session: str, path: Path) -> None:
    with fmq.Transport("shmem", session=session) as shmem, path.open("rb") as file:
        output = shmem.channel("pair", connect=f"ipc://@{session}-blocks", linger=LINGER_MS)
        size = BLOCK_SIZE
        while size:  # An empty block ends the run.
            block = shmem.message(BLOCK_SIZE)
            size = file.readinto(block)
            block.shrink(size)
            output.send(block, timeout=TIMEOUT)


def forward(source: fmq.Channel, output: fmq.Channel) -> None:
    size = BLOCK_SIZE
    while size:
        block = source.receive(timeout=TIMEOUT)
        size = len(block)
        output.send(block, timeout=TIMEOUT)


def build(session: str) -> None:
    with fmq.Transport("shmem", session=session) as shmem:
        blocks = shmem.channel("pair", bind=f"ipc://@{session}-blocks")
        forward(blocks, shmem.channel("pair", connect=f"ipc://@{session}-frames", linger=LINGER_MS))


def send(session: str, address: str) -> None:
    with fmq.Transport("shmem", session=session) as shmem, fmq.Transport("zeromq") as zeromq:
        frames = shmem.channel("pair", bind=f"ipc://@{session}-frames")
        forward(frames, zeromq.channel("pair", connect=address, linger=LINGER_MS))


def main(source: Path, destination: Path) -> None:
    session = f"carry-{os.getpid()}"
    with fmq.Transport("zeromq") as zeromq, destination.open("xb") as file:
        frames = zeromq.channel("pair", bind="tcp://127.0.0.1:*")
        Process(target=send, args=(session, frames.address)).start()
        Process(target=build, args=(session,)).start()
        Process(target=read_out, args=(session, source)).start()
        while file.write(frames.receive(timeout=TIMEOUT)):
            pass


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
