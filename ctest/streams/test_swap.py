"""Swap, through the library's calls."""

import itertools
import os
import select
import shutil
import stat
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from journals import (
    bytes_in,
    receive,
    receive_alike,
    segments,
    send,
    send_alike,
    send_until_blocked,
    small_disk,
    tag_of,
)
from numbering import ADDRESS, numbered

import fmq
from fmq_testing import LONG, eventually

# The linger keeps a test that fails from waiting for its swap to drain.
SWAP: dict[str, Any] = {"swapSize": "1GB", "swapDir": "swap", "swapHighBytes": "1MB", "linger": 0}


@pytest.fixture
def sender(transport: str) -> Iterator[fmq.Transport]:
    with fmq.Transport(transport, id="sender") as opened:
        yield opened


@pytest.fixture
def receiver(transport: str) -> Iterator[fmq.Transport]:
    with fmq.Transport(transport, id="receiver") as opened:
        yield opened


@pytest.mark.parametrize(("here", "there"), [("bind", "connect"), ("connect", "bind")])
def test_a_late_receiver_gets_all_in_order_and_the_space_comes_back(
    sender: fmq.Transport, receiver: fmq.Transport, here: Any, there: Any
) -> None:
    push = sender.channel("push", **{here: ADDRESS}, **{**SWAP, "swapSize": "64MB"})
    send(push, range(4000))
    eventually(lambda: bytes_in("swap") > 35e6)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in Path("swap").rglob("*")}
    assert modes == {0o700, 0o600}
    pull = receiver.channel("pull", **{there: ADDRESS}, rcvBufSize=10)
    assert receive(pull, 2000) == list(range(2000))
    eventually(lambda: bytes_in("swap") < 26e6)
    assert receive(pull, 2000) == list(range(2000, 4000))
    eventually(lambda: not segments("swap"))
    send(push, range(4000, 4010))
    assert receive(pull, 10) == list(range(4000, 4010))
    push.close()
    assert not list(Path("swap").iterdir())


def test_nothing_is_written_below_the_watermarks(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    push = sender.channel("push", bind=ADDRESS, **SWAP)
    [folder] = Path("swap").iterdir()
    before = folder.stat().st_mtime_ns
    send(push, range(50))
    pull = receiver.channel("pull", connect=ADDRESS)
    assert receive(pull, 50) == list(range(50))
    for first in range(50, 1000, 50):
        send(push, range(first, first + 50))
        assert receive(pull, 50) == list(range(first, first + 50))
    assert folder.stat().st_mtime_ns == before


def test_the_watermark_in_messages_is_the_queues_size(sender: fmq.Transport) -> None:
    push = sender.channel("push", connect=ADDRESS, sndBufSize=10, **SWAP)
    for _ in range(11):
        push.send(b"x", 0)
    eventually(lambda: segments("swap"))


@pytest.mark.parametrize("ways", ["one", "parts", "copies", "one parts copies"])
def test_each_way_to_send_counts_towards_the_watermark_in_bytes(ways: str) -> None:
    def send_kilobytes(count: int) -> None:
        for way in itertools.islice(itertools.cycle(ways.split()), count):
            if way == "copies":
                push.send_copies(memoryview(bytes(1000)).cast("B", (1, 1000)))
            else:
                push.send([bytes(500)] * 2 if way == "parts" else bytes(1000))

    with fmq.Transport("shmem", id="sender") as transport:
        pull = transport.channel("pull", bind=ADDRESS, rcvBufSize=10_000)
        push = transport.channel("push", connect=ADDRESS, sndBufSize=10_000, **SWAP)
        eventually(lambda: push.peer_count)
        send_kilobytes(900)
        assert push.figure("swapped") == 0
        send_kilobytes(600)
        # The watermark is exact to a quarter.
        assert 250 <= push.figure("swapped") <= 500
        for _ in range(1500):
            assert sum(map(len, pull.receive_parts(LONG))) == 1000


def test_order_holds_while_the_swap_comes_and_goes(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    push = sender.channel("push", bind=ADDRESS, sndBufSize=20, sndKernelSize=65536, **SWAP)
    pull = receiver.channel("pull", connect=ADDRESS, rcvBufSize=20)
    sent = received = 0
    for turn in range(60):
        more = turn * 37 % 300
        send(push, range(sent, sent + more))
        sent += more
        count = sent - received if turn % 3 == 0 else (sent - received) // 2
        assert receive(pull, count) == list(range(received, received + count))
        received += count


@pytest.mark.parametrize("sequence", ["off", "on"])
def test_runs_of_one_size_come_back_in_order(sender: fmq.Transport, receiver: fmq.Transport, sequence: str) -> None:
    push = sender.channel("push", bind=ADDRESS, sequence=sequence, **SWAP)
    send_alike(push, range(20_000))
    eventually(lambda: segments("swap"))
    assert receive_alike(receiver.channel("pull", connect=ADDRESS, sequence=sequence), 20_000) == list(range(20_000))
    eventually(lambda: not segments("swap"))


def test_a_full_swap_is_back_pressure(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    push = sender.channel("push", bind=ADDRESS, **{**SWAP, "swapSize": "3MB"})
    count = send_until_blocked(push, 0, lambda: bytes_in("swap") > 2.8e6)
    assert bytes_in("swap") <= 3e6 and count < 1500
    assert push.events == fmq.Event(0) and not select.select([push], [], [], 0)[0]
    pull = receiver.channel("pull", connect=ADDRESS)
    assert receive(pull, count) == list(range(count))
    assert select.select([push], [], [], LONG)[0] and push.events == fmq.Event.OUTPUT


def test_a_full_disk_is_back_pressure(
    sender: fmq.Transport, receiver: fmq.Transport, caplog: pytest.LogCaptureFixture
) -> None:
    with small_disk("4m") as disk:
        (disk / "ballast").write_bytes(bytes(2 << 20))
        push = sender.channel("push", bind=ADDRESS, **{**SWAP, "swapDir": str(disk)})
        count = send_until_blocked(push, 0, lambda: "No space left" in caplog.text)
        on_disk = [tag_of(record.parts)[1] for record in fmq.Recording(segments(disk)[0].parent)]
        assert on_disk and on_disk == list(range(len(on_disk)))
        (disk / "ballast").unlink()
        # Up to a batch of the disk stays free.
        more = send_until_blocked(push, count, lambda: bytes_in(disk) > 3e6)
        assert more > count
        assert receive(receiver.channel("pull", connect=ADDRESS), more) == list(range(more))


def test_closing_on_a_disk_that_has_filled_keeps_all(
    sender: fmq.Transport, receiver: fmq.Transport, caplog: pytest.LogCaptureFixture
) -> None:
    with small_disk("16m") as disk:
        settings = {**SWAP, "swapDir": str(disk)}
        with sender.channel("push", bind=ADDRESS, **settings) as push:
            count = send_until_blocked(push, 0, lambda: "No space left" in caplog.text)
        assert f"{count} messages stay in" in caplog.text
        with sender.channel("push", bind=ADDRESS, **settings):
            assert receive(receiver.channel("pull", connect=ADDRESS), count) == list(range(count))


def test_a_swap_that_has_drained_keeps_no_space(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    with small_disk("16m") as disk, sender.channel("push", bind=ADDRESS, **{**SWAP, "swapDir": str(disk)}) as push:
        send(push, range(300))
        eventually(lambda: shutil.disk_usage(disk).used > 9e6)
        pull = receiver.channel("pull", connect=ADDRESS)
        assert receive(pull, 300) == list(range(300))
        eventually(lambda: shutil.disk_usage(disk).used < 100e3)


def test_a_full_segment_makes_it_swap() -> None:
    with fmq.Transport("shmem", id="sender", shm_segment_size="4MiB") as sender, fmq.Transport("shmem") as receiver:
        push = sender.channel("push", bind=ADDRESS, **{**SWAP, "swapHighBytes": "1GB"})
        pull = receiver.channel("pull", connect=ADDRESS)
        eventually(lambda: push.peer_count)
        send(push, range(3000))
        assert segments("swap")
        with pytest.raises(fmq.NoMemoryError, match="never fit"):
            push.send(bytes(5 << 20))
        assert receive(pull, 3000) == list(range(3000))


@pytest.mark.parametrize("size", [500_000, 2_500_000])
def test_a_full_swap_drains_though_later_messages_fill_the_segment(size: int, caplog: pytest.LogCaptureFixture) -> None:
    with fmq.Transport("shmem", id="sender", shm_segment_size="4MiB") as sender, fmq.Transport("shmem") as receiver:
        push = sender.channel("push", bind=ADDRESS, **{**SWAP, "swapSize": "6MB"})

        def send_all() -> None:
            for number in range(40):
                push.send(sender.message(bytes([number]) * size), LONG)

        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send_all)
            eventually(lambda: "has reached its swapSize" in caplog.text)
            pull = receiver.channel("pull", connect=ADDRESS)
            assert all(bytes(pull.receive(LONG)) == bytes([number]) * size for number in range(40))
            sending.result()


def test_parts_that_outgrow_the_segment_together_block_nothing(caplog: pytest.LogCaptureFixture) -> None:
    size = 2_000_000
    with fmq.Transport("shmem", id="sender", shm_segment_size="4MiB") as sender, fmq.Transport("shmem") as receiver:
        push = sender.channel("push", bind=ADDRESS, **SWAP)
        with pytest.raises(fmq.NoMemoryError, match="never fit"):
            push.send([bytes(size)] * 3)
        region = sender.region(3 * size, lambda blocks: None)
        push.send([region.block(at * size, size) for at in range(3)])
        eventually(lambda: "could not come back" in caplog.text)
        assert [len(part) for part in receiver.channel("pull", connect=ADDRESS).receive_parts(LONG)] == [size] * 3


@pytest.mark.parametrize("has_peer", [False, True])
def test_swapped_region_blocks_are_acknowledged(sender: fmq.Transport, receiver: fmq.Transport, has_peer: bool) -> None:
    size, free = 100_000, threading.Semaphore(16)
    region = sender.region(16 * size, lambda blocks: free.release(len(blocks)))
    push = sender.channel("push", bind=ADDRESS, swapSize="1GB", swapDir="swap", linger=0)
    pull = receiver.channel("pull", rcvBufSize=1)
    if has_peer:
        pull.connect(ADDRESS)
        eventually(lambda: push.peer_count)
    for number in range(200):
        assert free.acquire(timeout=LONG)
        push.send(region.block(number % 16 * size, size))
    if not has_peer:
        pull.connect(ADDRESS)
    assert [len(pull.receive(LONG)) for _ in range(200)] == [size] * 200


def test_a_stalled_receiver_does_not_hold_up_another(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    push = sender.channel("push", bind=ADDRESS, sndBufSize=300, **SWAP)
    stalled, reading = (receiver.channel("pull", connect=ADDRESS, rcvBufSize=10, name=name) for name in "ab")
    eventually(lambda: push.peer_count == 2)
    send(push, range(5000))
    got = receive(reading, 4000)
    poller = fmq.Poller([stalled, reading])
    while len(got) < 5000:
        got += [tag_of(channel.receive_parts(0))[1] for channel in poller.wait(LONG)]
    assert sorted(got) == list(range(5000))


def test_an_absent_receiver_does_not_hold_up_another(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    pull = receiver.channel("pull", bind=ADDRESS)
    push = sender.channel("push", connect=f"{ADDRESS},ipc://nobody", sndBufSize=50, **SWAP)
    eventually(lambda: push.peer_count)
    for _ in range(300):
        push.send(bytes(100_000), LONG)
    assert [len(pull.receive(LONG)) for _ in range(250)] == [100_000] * 250


def test_a_receiver_that_joins_a_stalled_one_is_served(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    push = sender.channel("push", bind=ADDRESS, sndBufSize=50, **SWAP)
    with receiver.channel("pull", connect=ADDRESS, rcvBufSize=1, name="stalled"):
        eventually(lambda: push.peer_count)
        for _ in range(200):
            push.send(bytes(400_000), LONG)
        eventually(lambda: bytes_in("swap") > 70e6)
        pull = receiver.channel("pull", connect=ADDRESS)
        assert [len(pull.receive(LONG)) for _ in range(100)] == [400_000] * 100


@pytest.mark.parametrize(("kind", "peer"), [("push", "pull"), ("dealer", "dealer")])
def test_the_next_receiver_goes_on_where_a_stalled_one_left(
    sender: fmq.Transport, receiver: fmq.Transport, kind: str, peer: str
) -> None:
    out = sender.channel(kind, bind=ADDRESS, **SWAP)
    with receiver.channel(peer, connect=ADDRESS, rcvBufSize=1, name="stalled"):
        eventually(lambda: out.peer_count)
        send(out, range(1000))
        eventually(lambda: bytes_in("swap") > 6e6)
    eventually(lambda: not out.peer_count)
    successor = receiver.channel(peer, connect=ADDRESS)
    [first] = receive(successor, 1)
    assert first < 400 and receive(successor, 999 - first) == list(range(first + 1, 1000))


@pytest.mark.parametrize("kind", ["pair", "dealer"])
def test_both_directions_swap(sender: fmq.Transport, receiver: fmq.Transport, kind: str) -> None:
    ends = sender.channel(kind, bind=ADDRESS, **SWAP), receiver.channel(kind, connect=ADDRESS, rcvBufSize=10, **SWAP)
    for end in ends:
        send(end, range(2000))
    got: dict[fmq.Channel, list[int]] = {end: [] for end in ends}
    while any(len(numbers) < 2000 for numbers in got.values()):
        if not any(fmq.Event.INPUT in end.events for end in ends):
            assert select.select(ends, [], [], LONG)[0]
        for end in ends:
            if fmq.Event.INPUT in end.events:
                got[end] += receive(end, 1)
    assert list(got.values()) == [list(range(2000))] * 2


@pytest.mark.parametrize("count", [20, 2000])
def test_what_closing_leaves_is_sent_by_the_next_start(
    sender: fmq.Transport, receiver: fmq.Transport, count: int, caplog: pytest.LogCaptureFixture
) -> None:
    for life in range(2):
        with sender.channel("push", connect=ADDRESS, **SWAP) as push:
            send(push, range(life * count, (life + 1) * count))
    eventually(lambda: f"{2 * count} messages stay in" in caplog.text)
    assert f"an earlier start left {count} messages" in caplog.text
    with fmq.Transport("zeromq", id="sender", session="other") as stranger:
        stranger.channel("push", connect=ADDRESS, **SWAP).close()
    push = sender.channel("push", connect=ADDRESS, **SWAP)
    push.send(numbered(2 * count))
    assert receive(receiver.channel("pull", bind=ADDRESS), 2 * count + 1) == list(range(2 * count + 1))


def test_what_a_departed_receiver_left_unread_is_kept_too() -> None:
    with fmq.Transport("shmem", id="sender") as sender, fmq.Transport("shmem") as receiver:
        for life in range(3):
            with (
                sender.channel("push", bind=ADDRESS, **SWAP) as push,
                receiver.channel("pull", connect=ADDRESS) as pull,
            ):
                eventually(lambda: push.peer_count)
                send(push, range(life * 1000, (life + 1) * 1000))
                assert receive(pull, 30) == list(range(life * 30, (life + 1) * 30))
        push = sender.channel("push", bind=ADDRESS, **SWAP)
        assert receive(receiver.channel("pull", connect=ADDRESS), 2910) == list(range(90, 3000))
    assert not list(Path("swap").iterdir())


def test_positions_outlast_the_swap_and_a_restart(sender: fmq.Transport, receiver: fmq.Transport) -> None:
    with sender.channel("push", bind=ADDRESS, sequence="on", **SWAP) as push:
        send(push, range(500))
    push = sender.channel("push", bind=ADDRESS, sequence="on", **SWAP)
    send(push, range(500))
    pull = receiver.channel("pull", connect=ADDRESS, sequence="on")
    positions = [pull.receive_parts(LONG)[0].position for _ in range(1000)]
    assert [position and position.number for position in positions] == [*range(500), *range(500)]
    assert len({position and position.epoch for position in positions}) == 2


def test_damage_costs_only_its_batch(
    sender: fmq.Transport, receiver: fmq.Transport, caplog: pytest.LogCaptureFixture
) -> None:
    # A message of over half a segment is a batch of its own.
    with sender.channel("push", bind=ADDRESS, **SWAP | {"swapSize": "2MB"}) as push:
        send(push, range(100))
    with segments("swap")[0].open("r+b") as file:
        os.pwrite(file.fileno(), b"?", 40_000)
    push = sender.channel("push", bind=ADDRESS, **SWAP)
    assert receive(receiver.channel("pull", connect=ADDRESS), 99) == [it for it in range(100) if it != 5]
    eventually(lambda: "the swap has lost 1 messages" in caplog.text and not segments("swap"))
    push.close()
    assert not list(Path("swap").iterdir())


def test_settings_that_cannot_work_are_refused(sender: fmq.Transport, transport: str) -> None:
    Path("file").touch()
    cases: list[tuple[str, dict[str, Any], str]] = [
        ("pub", {}, "a push of its own"),
        ("pull", {}, "belongs on a push"),
        ("req", {}, "belongs on a push"),
        ("push", {"swapSize": 10}, "takes a unit"),
        ("push", {"swapSize": "lots"}, "not a size"),
        ("push", {"swapLowBytes": "2MB"}, "larger"),
        ("push", {"swapDir": "file/below"}, "file/below"),
    ]
    for kind, changes, cause in cases:
        with pytest.raises(fmq.Error, match=cause):
            sender.channel(kind, bind=ADDRESS, **{**SWAP, **changes})
    push = sender.channel("push", bind=ADDRESS, **SWAP)
    with pytest.raises(fmq.StateError, match="before the channel binds"):
        push.set("swapSize", "2GB")
    for options, cause in [({"id": "sender"}, "same id and session"), ({}, "needs an id")]:
        with fmq.Transport(transport, **options) as other, pytest.raises(fmq.ConfigError, match=cause):
            other.channel("push", connect=ADDRESS, **SWAP)
