"""Sends the blocks of a region, as a readout card would fill them, and reuses each after its acknowledgement."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fmq

BLOCKS, BLOCK_SIZE, EVENTS = 8, 65_536, 1000


def read_out(output: fmq.Channel) -> None:
    free: queue.Queue[int] = queue.Queue()
    for index in range(BLOCKS):
        free.put(index)

    def on_acknowledged(blocks: list[fmq.Block]) -> None:
        for block in blocks:
            free.put(block.hint)

    with output.transport.region(BLOCKS * BLOCK_SIZE, on_acknowledged, linger=5000) as region:
        memory = np.frombuffer(region, np.uint32).reshape(BLOCKS, -1)
        for event in range(EVENTS):
            index = free.get()
            memory[index] = event
            output.send(region.block(index * BLOCK_SIZE, BLOCK_SIZE, hint=index))


def count_intact(channel: fmq.Channel) -> int:
    return sum(bool((np.frombuffer(channel.receive(timeout=30), np.uint32) == event).all()) for event in range(EVENTS))


def main() -> None:
    with fmq.Transport("shmem", session=f"readout-{os.getpid()}") as transport, ThreadPoolExecutor() as pool:
        output = transport.channel("push", bind="inproc://blocks")
        intact = pool.submit(count_intact, transport.channel("pull", connect="inproc://blocks"))
        read_out(output)
        print(f"{intact.result()} of {EVENTS} events came intact through {BLOCKS} blocks")


if __name__ == "__main__":
    main()
