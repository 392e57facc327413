"""with_python.py libfmq|pyzmq <workload> shmem|zeromq <bytes> <seconds>: times one workload, and prints its figures.

Each library is used in its fastest plain way. The sender numbers its messages, and the receiver checks the numbers.
"""

import itertools
import json
import logging
import multiprocessing
import os
import statistics
import struct
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import zmq

import fmq

LIBRARY, WORKLOAD, TRANSPORT = sys.argv[1:4]
SIZE, SECONDS = int(sys.argv[4]), float(sys.argv[5])
SESSION = f"fmq-bench-{os.getpid()}"
ADDRESS = f"ipc://@{SESSION}"
WARM_UP_S = 0.3
PARTS = 8
NUMBER = struct.Struct("Q")
# From this size on, pyzmq is faster without its copies.
PYZMQ_LARGE = zmq.COPY_THRESHOLD


@dataclass
class End:
    send: Callable[[Any], object]
    receive: Callable[[], Any]
    # None if the library has no messages to fill in place.
    allocate: Callable[[int], Any] | None


def open_libfmq(socket_type: str, binds: bool) -> End:
    transport = fmq.Transport(TRANSPORT, session=SESSION)
    channel = transport.channel(socket_type, linger=0)
    (channel.bind if binds else channel.connect)(ADDRESS)
    return End(channel.send, channel.receive_parts if WORKLOAD == "parts" else channel.receive, transport.message)


def open_pyzmq(socket_type: str, binds: bool) -> End:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(getattr(zmq, socket_type.upper()))
    (socket.bind if binds else socket.connect)(ADDRESS)
    if WORKLOAD == "parts":
        return End(socket.send_multipart, socket.recv_multipart, None)
    send = partial(socket.send, copy=False) if WORKLOAD == "in-place" else socket.send
    return End(send, partial(socket.recv, copy=False) if SIZE >= PYZMQ_LARGE else socket.recv, None)


open_end = {"libfmq": open_libfmq, "pyzmq": open_pyzmq}[LIBRARY]
# A buffer that goes out with no copy must not change, so its number stays 0.
IS_NUMBERED = (LIBRARY, WORKLOAD) != ("pyzmq", "in-place")


def stream(end: End) -> None:
    send, allocate, stamp, buffer = end.send, end.allocate, NUMBER.pack_into, bytearray(SIZE)
    if WORKLOAD != "in-place":
        data = [buffer] * PARTS if WORKLOAD == "parts" else buffer
        for number in itertools.count():
            stamp(buffer, 0, number)
            send(data)
    elif allocate:
        for number in itertools.count():
            message = allocate(SIZE)
            stamp(message, 0, number)
            send(message)
    else:
        while True:
            send(buffer)


def drain(end: End) -> dict[str, float]:
    receive, read, has_parts, count = end.receive, NUMBER.unpack_from, WORKLOAD == "parts", 0

    def rate_over(seconds: float) -> float:
        nonlocal count
        first, start = count, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            for number in range(count, count := count + 128):
                if read(receive()[-1] if has_parts else receive())[0] != number and IS_NUMBERED:
                    sys.exit("a message is missing, repeated or out of order")
        return (count - first) / elapsed

    rate_over(WARM_UP_S)
    return {"rate": rate_over(SECONDS)}


def echo(end: End) -> None:
    while True:
        end.send(end.receive())


def ping(end: End) -> dict[str, float]:
    def trips_over(seconds: float) -> list[float]:
        data, times = bytes(SIZE), [time.perf_counter()]
        while times[-1] - times[0] < seconds:
            end.send(data)
            end.receive()
            times.append(time.perf_counter())
        return [after - before for before, after in itertools.pairwise(times)]

    trips_over(WARM_UP_S)
    return {"median": statistics.median(trips_over(SECONDS))}


def main() -> None:
    drive, driver, measure, meter = (
        (echo, "pair", ping, "pair") if WORKLOAD == "round-trip" else (stream, "push", drain, "pull")
    )
    peer = multiprocessing.get_context("fork").Process(target=lambda: drive(open_end(driver, True)), daemon=True)
    peer.start()
    end = open_end(meter, False)
    print(json.dumps(measure(end)), flush=True)
    # The stream never ends by itself, and what is then cut off is no news.
    logging.disable()
    peer.terminate()
    peer.join()


if __name__ == "__main__":
    main()
