"""Waits release the GIL, and threads that share an object get an error or a result."""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pytest
from support import LONG, MIB, Link, eventually, only_shmem

import fmq


def wait_until_entered(channel: fmq.Channel) -> None:
    def is_refused() -> bool:
        try:
            channel.get("name")
        except fmq.StateError as error:
            return "in use by another thread" in str(error)
        return False

    eventually(is_refused)


def test_other_threads_run_during_a_wait(link: Link) -> None:
    with ThreadPoolExecutor() as pool:
        received = pool.submit(link.inp.receive, LONG)
        wait_until_entered(link.inp)
        assert link.inp.peer_count == 1
        link.out.send(b"x")
        assert bytes(received.result()) == b"x"


def test_a_transfer_that_need_not_wait_keeps_the_gil(link: Link) -> None:
    """With the switch interval out of reach, the other thread could run only if a call released the GIL."""
    link.out.send_many([b"x"] * 100)
    link.inp.receive(LONG)
    steps: list[str] = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(LONG)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            pool.submit(steps.append, "other")
            for _ in range(500):
                link.out.send(link.transport.message(10_000))
                with suppress(TimeoutError):
                    link.inp.receive(0)
            steps.append("this")
    finally:
        sys.setswitchinterval(interval)
    assert steps == ["this", "other"]


@pytest.mark.parametrize("wait", ["receive", "poll"])
def test_closing_ends_the_wait_of_another_thread(link: Link, wait: str) -> None:
    with ThreadPoolExecutor() as pool:
        waiting: Future[Any] = pool.submit(link.inp.receive if wait == "receive" else fmq.Poller([link.inp]).wait)
        wait_until_entered(link.inp)
        link.transport.close()
        with pytest.raises(fmq.StateError, match="is closed"):
            waiting.result(LONG)


@only_shmem
def test_closing_ends_a_wait_for_memory(kind: str, session: str, caplog: pytest.LogCaptureFixture) -> None:
    transport = fmq.Transport(kind, session=session, shm_segment_size=MIB, shm_throw_bad_alloc=False)
    with ThreadPoolExecutor() as pool, transport.message(700_000):
        waiting = pool.submit(transport.message, 700_000, timeout=LONG)
        eventually(lambda: "has no room" in caplog.text)
        transport.close()
        with pytest.raises(fmq.StateError, match="is closed"):
            waiting.result()


def test_interrupt_and_resume(link: Link) -> None:
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(link.inp.receive)
        wait_until_entered(link.inp)
        link.transport.interrupt()
        with pytest.raises(fmq.Interrupted):
            waiting.result(LONG)
    link.transport.resume()
    with pytest.raises(TimeoutError):
        link.inp.receive(0)


def test_a_message_that_waits_to_be_sent_has_no_view(transport: fmq.Transport, address: str) -> None:
    out, message = transport.channel("push", bind=address), transport.message(b"mine")
    with ThreadPoolExecutor() as pool:
        pool.submit(out.send, message, LONG)
        wait_until_entered(out)
        with pytest.raises(fmq.StateError, match="being sent"):
            memoryview(message)
        assert bytes(transport.channel("pull", connect=address).receive(LONG)) == b"mine"


def test_threads_that_share_channels_lose_nothing(link: Link) -> None:
    received: list[int] = []

    def send(first: int) -> None:
        numbers = list(range(first, 6000, 3))
        while numbers:
            with suppress(fmq.StateError):
                link.out.send(str(numbers[-1]).encode(), LONG)
                numbers.pop()

    def receive() -> None:
        while len(received) < 6000:
            with suppress(fmq.StateError, TimeoutError):
                received.append(int(bytes(link.inp.receive(0.001))))

    with ThreadPoolExecutor(5) as pool:
        for future in [*(pool.submit(send, first) for first in range(3)), pool.submit(receive), pool.submit(receive)]:
            future.result()
    assert sorted(received) == list(range(6000))
