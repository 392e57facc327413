"""Sending, receiving and polling, and what bad input does to them."""

import array
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from support import LONG, MIB, Link, eventually, only_shmem

import fmq

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


@pytest.mark.parametrize(
    "data",
    [b"", b"x", bytearray(b"abc"), array.array("d", [1, 2]), GRID, GRID.T, GRID[::-1, ::2], np.float32(2), bytes(MIB)],
    ids=["empty", "byte", "bytearray", "array", "grid", "transposed", "strided", "scalar", "large"],
)
def test_any_buffer_arrives_in_c_order(link: Link, data: Any) -> None:
    link.out.send(data)
    assert link.next_bytes() == memoryview(data).tobytes()


def test_multipart(link: Link) -> None:
    link.out.send([b"header", b"", GRID, link.transport.message(b"tail")])
    link.out.send((b"a", b"b"))
    assert [bytes(part) for part in link.inp.receive_parts(LONG)] == [b"header", b"", GRID.tobytes(), b"tail"]
    assert [link.inp.receive(LONG).has_more for _ in range(2)] == [True, False]
    assert link.out.counters == fmq.Counters(2, 108, 0, 0)
    assert link.inp.counters == fmq.Counters(0, 0, 2, 108)


def test_batches(link: Link) -> None:
    sent = [str(number).encode() for number in range(300)]
    assert link.out.send_many(sent) == 300
    received: list[bytes] = []
    while len(received) < 300:
        batch = link.inp.receive_many(50, LONG)
        assert 1 <= len(batch) <= 50
        received += map(bytes, batch)
    assert received == sent
    assert link.out.send_many([]) == 0


def test_a_batch_refuses_an_iterator_whose_rest_a_timeout_would_lose(link: Link) -> None:
    with pytest.raises(TypeError):
        link.out.send_many(iter([b"a"]))  # type: ignore[arg-type]


def test_a_batch_may_be_larger_than_the_segment(kind: str, session: str, address: str) -> None:
    with fmq.Transport(kind, session=session, shm_segment_size="1MiB") as transport, ThreadPoolExecutor() as pool:
        link = Link.open(transport, address)
        sent = [bytes([number]) * 200_000 for number in range(20)]
        count = pool.submit(link.out.send_many, sent, LONG)
        assert [link.next_bytes() for _ in sent] == sent
        assert count.result() == 20


def test_a_batch_that_times_out_keeps_the_rest(transport: fmq.Transport, address: str) -> None:
    out = transport.channel("push", connect=address, sndBufSize=4, linger=0)
    messages = [transport.message(b"data") for _ in range(20)]
    sent = out.send_many(messages, timeout=0.02)
    assert 0 < sent < 20
    assert all(bytes(message) == b"data" for message in messages[sent:])
    with pytest.raises(fmq.StateError, match="was sent"):
        bytes(messages[sent - 1])
    with pytest.raises(TimeoutError):
        out.send_many(messages[sent:], timeout=0)


@pytest.mark.parametrize("timeout", [0, 0.0001, 0.12])
def test_a_timeout_is_in_seconds(link: Link, timeout: float) -> None:
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        link.inp.receive(timeout=timeout)
    assert timeout <= time.monotonic() - start < LONG


def test_no_timeout_stands_for_the_channels(link: Link) -> None:
    link.inp.set("rcvTimeoutMs", 10)
    with pytest.raises(TimeoutError):
        link.inp.receive_parts()
    link.out.send(b"x", math.inf)
    assert bytes(link.inp.receive(math.inf)) == b"x"


@only_shmem
def test_a_full_segment_keeps_to_timeouts_and_then_says_why(link: Link) -> None:
    held = link.transport.message(15 * MIB)
    link.out.set("sndTimeoutMs", 10)
    with pytest.raises(TimeoutError):
        link.out.send(bytes(2 * MIB))
    with pytest.raises(TimeoutError):
        link.transport.message(2 * MIB, timeout=0.01)
    with pytest.raises(fmq.NoMemoryError, match="free some messages"):
        link.transport.message(2 * MIB)
    held.release()
    assert len(link.transport.message(2 * MIB)) == 2 * MIB


@pytest.mark.parametrize("data", ["text", 7, None, {}, [b"fine", "text"], [[b"nested"]], np.array([object()])], ids=str)
def test_a_wrong_type_sends_nothing(link: Link, data: Any) -> None:
    with pytest.raises(TypeError, match=r"bytes-like|Python objects"):
        link.out.send(data)
    assert link.out.counters.messages_sent == 0


def test_bad_arguments_are_named(link: Link, address: str) -> None:
    transport, out, inp = link
    refusals: list[tuple[Any, type[Exception], str]] = [
        (lambda: inp.receive(-1), ValueError, "timeout"),
        (lambda: inp.receive(math.nan), ValueError, "timeout"),
        (lambda: inp.receive(1e30), ValueError, "timeout"),
        (lambda: inp.receive_many(0), ValueError, "limit"),
        (lambda: inp.send(b"x"), fmq.StateError, "cannot send"),
        (lambda: out.send([]), fmq.LimitError, "parts"),
        (lambda: out.bind("a\0b"), ValueError, "nul"),
        (lambda: transport.message(-1), ValueError, "-1 bytes"),
        (lambda: transport.message(1 << 50), fmq.LimitError, "limit"),
        (lambda: transport.message(8, alignment=3), fmq.InvalidError, "alignment"),
        (lambda: transport.channel("shove"), fmq.Error, "shove"),
        (lambda: transport.channel("push", sndBufSiz=1), fmq.ConfigError, "sndBufSize"),
        (lambda: transport.channel("push", bind=address), fmq.AddressInUseError, "in use"),
        (lambda: fmq.Transport("smoke"), fmq.Error, "smoke"),
        (lambda: fmq.Transport("shmem", sesion="x"), fmq.ConfigError, "did you mean 'session'"),
    ]
    for call, expected, cause in refusals:
        with pytest.raises(expected, match=cause):
            call()


def test_closing_a_transport_closes_what_it_made(link: Link) -> None:
    transport, out, inp = link
    region = transport.region(4096)
    transport.close()
    transport.close()
    assert transport.closed and out.closed and inp.closed and region.closed
    assert repr(out) == f'<fmq channel "push" on {transport.kind}, closed>'
    calls: list[Any] = [
        lambda: out.send(b"x"),
        lambda: out.counters,
        inp.receive,
        inp.fileno,
        fmq.Poller([inp]).wait,
        lambda: transport.message(1),
        lambda: transport.channel("push"),
        lambda: region.block(0, 1),
        lambda: memoryview(region),
    ]
    for call in calls:
        with pytest.raises(fmq.StateError, match="is closed"):
            call()


def test_a_channel_that_is_dropped_gives_up_its_address(transport: fmq.Transport, address: str) -> None:
    for _ in range(3):
        assert transport.channel("pull", bind=address).address == address


def test_request_and_reply_over_tcp(transport: fmq.Transport) -> None:
    server = transport.channel("rep", bind="tcp://127.0.0.1:*", name="server")
    client = transport.channel("req", connect=[server.address])
    client.send(b"question")
    server.send(server.receive(LONG))
    assert bytes(client.receive(LONG)) == b"question"
    assert (server.get("name"), server.peer_count, server.transport) == ("server", 1, transport)


def test_poller(link: Link) -> None:
    poller = fmq.Poller([link.inp])
    with pytest.raises(TimeoutError):
        poller.wait(0.01)
    link.out.send(b"x")
    assert poller.wait(LONG) == {link.inp: fmq.Event.INPUT}
    poller.add(link.out, fmq.Event.OUTPUT)
    assert poller.wait(LONG) == {link.inp: fmq.Event.INPUT, link.out: fmq.Event.OUTPUT}
    poller.remove(link.inp)
    assert poller.wait(LONG) == {link.out: fmq.Event.OUTPUT}


def test_a_limiter_holds_a_loop_back() -> None:
    limiter, start = fmq.RateLimiter(100), time.monotonic()
    for _ in range(10):
        limiter.wait()
    assert time.monotonic() - start > 0.05


@only_shmem
def test_a_session_is_seen_from_outside(link: Link, session: str) -> None:
    outside, region = fmq.Session(session), link.transport.region(8192)
    free = outside.free_memory()
    link.out.send(bytes(4 * MIB))
    assert outside.free_memory() <= free - 4 * MIB
    outside.reset()
    with pytest.raises(TimeoutError):
        link.inp.receive(0.01)
    eventually(lambda: fmq.Session(outside.shmid).free_memory() == free)
    assert outside.region_size(region.id) == 8192
    assert fmq.Session(session, user=54321).shmid != outside.shmid
    with pytest.raises(fmq.StateError):
        outside.remove()


def test_rows_travel_as_messages(link: Link) -> None:
    sent, received = np.arange(300).reshape(100, 3), np.zeros((100, 3), int)
    assert link.out.send_copies(sent) == 100
    link.out.send(b"odd")
    count = 0
    while count < 100:
        count += link.inp.receive_copies(received[count:], LONG)
    assert (received == sent).all()
    with pytest.raises(fmq.InvalidError, match="has 3 bytes, and not 24"):
        link.inp.receive_copies(received, LONG)
    assert link.next_bytes() == b"odd"
    with pytest.raises(ValueError, match="side by side"):
        link.out.send_copies(sent.T)
    with pytest.raises(TypeError, match="read-only"):
        link.inp.receive_copies(b"fixed")
    assert link.out.send_copies(sent[:0]) == 0
