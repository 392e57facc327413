"""A view stays valid for as long as it lives, and never reaches memory that has gone to someone else."""

import ctypes
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from support import LONG, MIB, Link, eventually, only_shmem

import fmq

Viewer = Callable[[Any], NDArray[np.uint8]]
SIZE = 50_000

VIEWERS: dict[str, Viewer] = {
    "frombuffer": lambda it: np.frombuffer(it, np.uint8),
    "slice": lambda it: np.frombuffer(it, np.uint8)[:].view(),
    "asarray": np.asarray,
    # These two give the buffer back at once, and go on using it.
    "ndarray": lambda it: np.ndarray(len(it), np.uint8, buffer=it),
    "ndarray-of-memoryview": lambda it: np.ndarray(len(it), np.uint8, buffer=memoryview(it)),
    "ctypes": lambda it: np.ctypeslib.as_array((ctypes.c_uint8 * len(it)).from_buffer(it)),
}
each_viewer = pytest.mark.parametrize("viewer", VIEWERS.values(), ids=VIEWERS.keys())


def address_of(message: Any) -> int:
    return int(np.frombuffer(message, np.uint8).ctypes.data)


@only_shmem
def test_filling_in_place_and_forwarding_make_no_copy(link: Link) -> None:
    message = link.transport.message(np.int64(MIB), alignment=4096)
    np.frombuffer(message, np.uint8)[:] = 7
    where = address_of(message)
    assert where % 4096 == 0 and not message.has_writable_view
    for _ in range(2):
        link.out.send(message)
        message = link.inp.receive(LONG)
        assert address_of(message) == where
    assert bytes(message) == b"\7" * MIB


@each_viewer
def test_a_view_cannot_change_what_was_sent(link: Link, viewer: Viewer) -> None:
    message = link.transport.message(SIZE)
    view = viewer(message)
    view[:] = 1
    assert message.has_writable_view
    link.out.send(message)
    del message
    view[:] = 2
    assert link.next_bytes() == b"\1" * SIZE
    others = [link.transport.message(b"\3" * SIZE) for _ in range(100)]
    assert (view == 2).all()
    view[:] = 4
    assert all(bytes(other) == b"\3" * SIZE for other in others)


@each_viewer
def test_a_view_outlives_its_message_and_transport(link: Link, viewer: Viewer) -> None:
    link.out.send(b"\5" * SIZE)
    with link.inp.receive(LONG) as message:
        view = viewer(message)
    link.transport.close()
    del message
    gc.collect()
    view += 1
    assert (view == 6).all()


@only_shmem
@each_viewer
def test_the_last_view_frees_the_memory(transport: fmq.Transport, session: str, viewer: Viewer) -> None:
    free = fmq.Session(session).free_memory()
    view = viewer(transport.message(MIB))
    assert fmq.Session(session).free_memory() <= free - MIB
    del view
    gc.collect()
    assert fmq.Session(session).free_memory() == free


@pytest.mark.parametrize("size", [5, SIZE])
def test_shared_bytes_are_read_only(transport: fmq.Transport, size: int) -> None:
    first = transport.message(b"\1" * size)
    second = first.share()
    view = np.frombuffer(second, np.uint8)
    assert first.reference_count == 2 and address_of(first) == address_of(second)
    assert memoryview(first).readonly and not view.flags.writeable
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.setflags(write=True)

    transport.make_writable(second)
    memoryview(second)[0] = 2
    assert (bytes(first)[0], view[0], bytes(second)[0]) == (1, 1, 2)
    del view
    assert not memoryview(first).readonly


@only_shmem
def test_what_subscribers_share_is_read_only(transport: fmq.Transport, address: str) -> None:
    publisher = transport.channel("pub", bind=address)
    subscribers = [transport.channel("sub", connect=address) for _ in range(2)]
    eventually(lambda: publisher.peer_count == 2)
    publisher.send(bytes(SIZE))
    first, second = (subscriber.receive(LONG) for subscriber in subscribers)
    assert memoryview(first).readonly and memoryview(second).readonly


@only_shmem
def test_a_read_only_view_costs_no_copy_and_is_not_changed(link: Link) -> None:
    message = link.transport.message(b"\1" * SIZE)
    with message.share():
        view = np.frombuffer(message, np.uint8)
    link.out.send(message)
    received = link.inp.receive(LONG)
    assert address_of(received) == address_of(view)
    assert memoryview(received).readonly


def test_a_viewed_message_cannot_shrink_or_be_shared(transport: fmq.Transport) -> None:
    message = transport.message(b"abcdef")
    with memoryview(message):
        with pytest.raises(BufferError, match="shrink"):
            message.shrink(2)
        with pytest.raises(BufferError, match="shared"):
            message.share()
    message.shrink(2)
    assert bytes(message) == b"ab"
    with pytest.raises(fmq.InvalidError, match="shrink"):
        message.shrink(3)


def test_a_message_is_used_up_by_its_send(link: Link) -> None:
    message = link.transport.message(b"once")
    link.out.send(message)
    uses: list[Any] = [len, bytes, memoryview, link.out.send, fmq.Message.share, np.frombuffer, link.transport.message]
    for use in uses:
        with pytest.raises(fmq.StateError, match="was sent"):
            use(message)
    assert repr(message) == "<fmq.Message, used up>"


def test_a_send_that_fails_keeps_the_bytes(transport: fmq.Transport, address: str) -> None:
    lonely, message = transport.channel("push", bind=address), transport.message(b"kept")
    failures: list[tuple[Any, type[Exception]]] = [
        (message, TimeoutError),
        ([message, "text"], TypeError),
        ([message, message], fmq.StateError),
    ]
    for data, expected in failures:
        with pytest.raises(expected):
            lonely.send(data, timeout=0.01)
        assert bytes(message) == b"kept"


def test_a_size_that_is_no_multiple_of_the_element(link: Link) -> None:
    link.out.send(b"12345")
    message = link.inp.receive(LONG)
    with pytest.raises(ValueError, match="multiple of element size"):
        np.frombuffer(message, np.uint16)
    assert bytes(message) == b"12345" and not message.has_writable_view


@each_viewer
def test_a_view_outlives_its_region(transport: fmq.Transport, viewer: Viewer) -> None:
    with transport.region(MIB, zero=True) as region:
        view = viewer(region)
    transport.close()
    del region
    gc.collect()
    view += 9
    assert (view == 9).all()
