"""Transfers in an event loop."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import LONG, MIB, Link, only_shmem

import fmq
from fmq import _asyncio


@pytest.fixture
def no_retries(monkeypatch: pytest.MonkeyPatch) -> None:
    """A wake-up that is missed then shows as a hang."""
    monkeypatch.setattr(_asyncio, "_RETRY_FOR_INTERRUPT", 10 * LONG)


@pytest.mark.usefixtures("no_retries")
def test_both_ends_of_a_pair_stream_both_ways(transport: fmq.Transport, address: str) -> None:
    expected = [[b"header", str(number).encode()] for number in range(1000)]

    async def send(channel: fmq.Channel) -> None:
        for parts in expected:
            await channel.send_async(parts)

    async def receive(channel: fmq.Channel) -> None:
        for parts in expected:
            assert [bytes(part) for part in await channel.receive_parts_async()] == parts

    async def main() -> None:
        left = transport.channel("pair", bind=address, sndBufSize=2, rcvBufSize=2)
        right = transport.channel("pair", connect=address, sndBufSize=2, rcvBufSize=2)
        async with asyncio.timeout(LONG):
            await asyncio.gather(receive(left), receive(right), send(left), send(right))

    asyncio.run(main())


@pytest.mark.usefixtures("no_retries")
def test_cancelled_receives_lose_nothing(link: Link) -> None:
    async def main() -> None:
        for number in range(200):
            task = asyncio.create_task(link.inp.receive_async())
            await asyncio.sleep(0)
            link.out.send(bytes([number]))
            for _ in range(number % 5):
                await asyncio.sleep(0)
            message = await (link.inp.receive_async() if task.cancel() else task)
            assert bytes(message) == bytes([number])

    asyncio.run(main())


def test_a_cancelled_send_keeps_its_message_and_leaks_nothing(transport: fmq.Transport, address: str) -> None:
    out, message = transport.channel("push", bind=address), transport.message(b"kept")

    async def descriptors_after_a_cancel() -> set[Path]:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(out.send_async(message), 0.02)
        return set(Path(f"/proc/{os.getpid()}/fd").iterdir())

    async def main() -> None:
        # A channel's first wait opens one that it keeps.
        first = await descriptors_after_a_cancel()
        assert await descriptors_after_a_cancel() <= first

    asyncio.run(main())
    inp = transport.channel("pull", connect=address)
    asyncio.run(out.send_async(message))
    assert bytes(inp.receive(LONG)) == b"kept"
    assert out.counters.messages_sent == 1


@pytest.mark.usefixtures("no_retries")
def test_a_plain_call_does_not_swallow_the_wake_up(transport: fmq.Transport, address: str) -> None:
    link = Link.open(transport, address, "pair", "pair")

    async def main() -> None:
        task = asyncio.create_task(link.inp.receive_async())
        await asyncio.sleep(0.01)
        link.out.send(b"news")
        time.sleep(0.02)
        fmq.Poller([link.inp]).wait(LONG)
        link.inp.send(b"other way")
        assert bytes(await asyncio.wait_for(task, LONG)) == b"news"

    asyncio.run(main())


def test_an_idle_wait_does_not_spin(transport: fmq.Transport, address: str) -> None:
    link = Link.open(transport, address, "pair", "pair")
    start = time.thread_time()
    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(link.inp.receive_async(), 0.4))
    assert time.thread_time() - start < 0.05


@pytest.mark.parametrize(("action", "expected"), [("close", fmq.StateError), ("interrupt", fmq.Interrupted)])
def test_a_wait_ends_with_its_transport(link: Link, action: str, expected: type[Exception]) -> None:
    async def main() -> None:
        asyncio.get_running_loop().call_later(0.01, getattr(link.transport, action))
        with pytest.raises(expected):
            await asyncio.wait_for(link.inp.receive_async(), LONG)

    asyncio.run(main())


@only_shmem
def test_a_send_waits_for_memory_without_blocking_the_loop(link: Link) -> None:
    async def main() -> None:
        asyncio.get_running_loop().call_later(0.05, link.transport.message(15 * MIB).release)
        await asyncio.wait_for(link.out.send_async(bytes(2 * MIB)), LONG)

    asyncio.run(main())
    assert link.next_bytes() == bytes(2 * MIB)


def test_a_steady_stream_lets_other_tasks_run(transport: fmq.Transport, address: str) -> None:
    async def main() -> None:
        publisher = transport.channel("pub", bind=address)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.02):
                while True:
                    await publisher.send_async(b"x")

    asyncio.run(main())
