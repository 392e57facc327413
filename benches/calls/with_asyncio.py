"""with_asyncio.py libfmq|pyzmq stream|round-trip shmem|zeromq <bytes> <seconds>: times tasks in two processes."""

import asyncio
import itertools
import json
import logging
import multiprocessing
import os
import struct
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import zmq.asyncio

import fmq

LIBRARY, WORKLOAD, TRANSPORT = sys.argv[1:4]
SIZE, SECONDS = int(sys.argv[4]), float(sys.argv[5])
SESSION = f"fmq-calls-{os.getpid()}"
NUMBER = struct.Struct("Q")
WARM_UP_S = 0.1


def open_end(binds: bool) -> tuple[Callable[[Any], Awaitable[Any]], Callable[[], Awaitable[Any]]]:
    if LIBRARY == "libfmq":
        channel = fmq.Transport(TRANSPORT, session=SESSION).channel("pair", linger=0)
        (channel.bind if binds else channel.connect)(f"ipc://@{SESSION}")
        return channel.send_async, channel.receive_async
    socket = zmq.asyncio.Context.instance().socket(zmq.PAIR)
    (socket.bind if binds else socket.connect)(f"ipc://@{SESSION}")
    return socket.send, partial(socket.recv, copy=zmq.COPY_THRESHOLD > SIZE)


async def send_all() -> None:
    (send, receive), buffer = open_end(binds=True), bytearray(SIZE)
    for number in itertools.count():
        NUMBER.pack_into(buffer, 0, number)
        await send(buffer)
        if WORKLOAD == "round-trip":
            await receive()


async def receive_all() -> float:
    (send, receive), numbers = open_end(binds=False), itertools.count()

    async def rate_over(seconds: float) -> float:
        count, start = 0, time.perf_counter()
        while count % 16 or time.perf_counter() - start < seconds:
            message = await receive()
            if NUMBER.unpack_from(message)[0] != next(numbers):
                sys.exit("a message is missing, repeated or out of order")
            if WORKLOAD == "round-trip":
                await send(message)
            count += 1
        return count / (time.perf_counter() - start)

    await rate_over(WARM_UP_S)
    return await rate_over(SECONDS)


def main() -> None:
    # The stream never ends by itself, and what is then cut off is no news.
    logging.disable()
    sender = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(send_all()), daemon=True)
    sender.start()
    print(json.dumps({"rate": asyncio.run(receive_all())}), flush=True)
    sender.terminate()
    sender.join()
    if LIBRARY == "libfmq":
        # The killed sender may have been the last member, and nobody comes to this session again.
        fmq.Session(SESSION).remove(force=True)


if __name__ == "__main__":
    main()
