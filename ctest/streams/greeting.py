"""Calls a relay's service as a child does."""

import contextlib
import struct
from collections.abc import Iterator

import zmq

from fmq_testing import LONG

POSITION = struct.Struct("<QQQ")


@contextlib.contextmanager
def caller_of(relay: str) -> Iterator[zmq.Socket[bytes]]:
    with zmq.Context() as context, context.socket(zmq.DEALER) as caller:
        caller.linger, caller.rcvtimeo = 0, int(LONG * 1000)
        caller.connect(f"ipc://{relay}.service")
        yield caller


def greet(caller: zmq.Socket[bytes], positions: bytes = b"") -> bytes:
    """Returns the ends that the relay tells."""
    caller.send(b"FMQT\x04" + bytes(11) + positions)
    return caller.recv()[24:]
