"""fmq record, fmq replay and fmq inspect, and reading a recording from Python."""

import json
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pytest
from journals import (
    KILLS,
    SEED,
    bytes_in,
    device,
    inspect,
    receive,
    receive_alike,
    segments,
    send,
    send_alike,
    send_until_blocked,
    small_disk,
    tag_of,
)
from numbering import ADDRESS, SIZES, numbered

import fmq
from fmq_testing import LONG, Process, Programs, Word, eventually

KEPT = Path(__file__).with_name("recording-v1")


@pytest.fixture
def ends(transport: str) -> Iterator[fmq.Transport]:
    with fmq.Transport(transport) as opened:
        yield opened


def recorder(programs: Programs, transport: str, *flags: Word, folder: Word = "run") -> Process:
    return device(programs, transport, "fmq record", "type=pull,method=connect", "--recording", folder, *flags)


def replayer(programs: Programs, transport: str, *flags: Word) -> Process:
    # A short replay may be over before its link is made.
    channel = f"type=push,method=connect,linger={LONG * 1000}"
    return device(programs, transport, "fmq replay", channel, "--recording", "run", *flags)


def record(programs: Programs, numbers: range, *flags: Word) -> None:
    with fmq.Transport("shmem") as sender:
        process = recorder(programs, "shmem", "--max-messages", len(numbers), *flags)
        send(sender.channel("push", bind=ADDRESS), numbers)
        process.wait()


def numbers_in(recording: fmq.Recording) -> list[int]:
    return [tag_of(record.parts)[1] for record in recording]


def test_a_restarted_recorder_appends_and_replay_starts_anywhere(
    programs: Programs, transport: str, ends: fmq.Transport
) -> None:
    record(programs, range(300), "--segment-size", "1MB")
    record(programs, range(300, 600), "--segment-size", "1MB")
    summary = inspect(programs, "run")
    assert summary["segments"] > 5 and summary["damage"] == []
    assert (summary["contents"]["messages"], summary["contents"]["parts"]) == (600, 840)
    listed = [
        json.loads(line) for line in programs.run("fmq", "inspect", "--list", "--json", "run").stdout.splitlines()
    ]
    assert [it["sizes"] for it in listed] == [[len(part) for part in numbered(it)] for it in range(600)]
    pull = ends.channel("pull", bind=ADDRESS)
    places = {"start": 0, "417": 417, "index:5": 5, listed[300]["time"]: 300, listed[599]["position"]: 599, "end": 600}
    for place, first in places.items():
        process = replayer(programs, transport, "--from", place)
        assert receive(pull, 600 - first) == list(range(first, 600))
        assert f"Replayed {600 - first} messages" in process.wait().output
        assert numbers_in(fmq.Recording("run", place)) == list(range(first, 600))


def test_runs_of_one_size_are_replayed_from_and_to_any_message(
    programs: Programs, transport: str, ends: fmq.Transport
) -> None:
    with ends.channel("push", bind=ADDRESS, sndBufSize=0) as push:
        process = recorder(programs, transport, "--max-messages", 5000)
        process.expect("Recording in")
        eventually(lambda: push.peer_count)
        process.signal(signal.SIGSTOP)
        send_alike(push, range(5000))
        process.signal(signal.SIGCONT)
        process.wait()
    pull = ends.channel("pull", bind=ADDRESS, rcvBufSize=10)
    process = replayer(programs, transport, "--from", 77, "--max-messages", 4321)
    assert receive_alike(pull, 4321) == list(range(77, 77 + 4321))
    assert "Replayed 4321 messages" in process.wait().output
    pull.close()
    device(programs, transport, "fmq replay", "type=push,method=connect,sequence=keep", "--recording", "run")
    pull = ends.channel("pull", bind=ADDRESS, sequence="on")
    assert [pull.receive(LONG).position for _ in range(5000)] == [it.position for it in fmq.Recording("run")]


def test_replay_keeps_the_recorded_pace(programs: Programs, transport: str, ends: fmq.Transport) -> None:
    process = recorder(programs, transport, "--max-messages", 2)
    with ends.channel("push", bind=ADDRESS) as push:
        send(push, range(1))
        eventually(lambda: segments("run"))
        time.sleep(1)
        send(push, range(1, 2))
        process.wait()
    first, second = fmq.Recording("run")
    pull = ends.channel("pull", bind=ADDRESS)
    process = replayer(programs, transport, "--speed", 2)
    assert receive(pull, 2) == [0, 1]
    assert (
        float(process.expect(r"Replayed 2 messages in ([\d.]+)ms")[1]) >= (second.time_ns - first.time_ns) / 2e6 > 500
    )
    assert [record.position.number for record in fmq.Recording("run", first.time + (second.time - first.time) / 2)] == [
        1
    ]


def test_a_growing_recording_can_be_followed(programs: Programs, transport: str, ends: fmq.Transport) -> None:
    follower = programs.start(
        *("fmq", "replay", "--id", "follower", "--transport", transport, "--control", "static", "--recording", "run"),
        *("--follow", "true", "--channel-config", "name=data,type=push,method=bind,address=ipc://replay"),
    )
    follower.expect("running")
    recorder(programs, transport, "--segment-size", "200kB").expect("Recording in")
    push, pull = ends.channel("push", bind=ADDRESS), ends.channel("pull", connect="ipc://replay")
    recording = fmq.Recording("run", follow=True)
    for first in range(0, 200, 10):
        send(push, range(first, first + 10))
        assert receive(pull, 10) == [tag_of(next(recording).parts)[1] for _ in range(10)] == [*range(first, first + 10)]
    with pytest.raises(TimeoutError):
        recording.read(0.01)
    assert inspect(programs, "run")["has_writer"]
    follower.signal(signal.SIGINT)
    follower.wait(timeout=10)


def test_a_bounded_recording_keeps_the_newest(programs: Programs) -> None:
    record(programs, range(2000), "--max-size", "2MB")
    kept = numbers_in(fmq.Recording("run"))
    assert 1.5e6 < bytes_in("run") <= 2e6 and kept == list(range(kept[0], 2000))


def test_damage_is_named_and_the_rest_is_read(programs: Programs, transport: str, ends: fmq.Transport) -> None:
    # A message of over half a segment is a batch of its own.
    record(programs, range(14), "--segment-size", "130kB")
    segment, newest = segments("run")
    with segment.open("r+b") as file:
        os.pwrite(file.fileno(), b"?", 40_000)
    os.truncate(newest, newest.stat().st_size - 1)
    corrupt, torn = inspect(programs, "run", status=1)["damage"]
    assert (corrupt["file"], corrupt["first_lost"], corrupt["lost"]) == (str(segment.absolute()), 5, 1)
    assert corrupt["offset"] < 40_000 < corrupt["offset"] + corrupt["bytes"] and torn["kind"] == "torn tail"
    assert "torn tail" in programs.run("fmq", "inspect", "run", status=None).stdout
    recording = fmq.Recording("run", 5)
    with pytest.raises(fmq.DamagedError, match=f"{segment.name}, offset {corrupt['offset']}"):
        next(recording)
    assert numbers_in(recording) == list(range(6, 13))
    process = replayer(programs, transport)
    assert receive(ends.channel("pull", bind=ADDRESS), 12) == [it for it in range(13) if it != 5]
    assert corrupt["text"] in process.wait(1).output


def test_mistakes_are_named(programs: Programs) -> None:
    assert "--recording" in recorder(programs, "zeromq", folder="").wait(1).output
    assert "add a unit" in recorder(programs, "zeromq", "--max-size", 10).wait(1).output
    assert "not a folder" in replayer(programs, "zeromq").wait(1).output
    assert "holds no recording" in programs.run("fmq", "inspect", ".", status=1).output
    recorder(programs, "zeromq").expect("Recording in")
    assert "already has a writer" in recorder(programs, "zeromq", "--session", "other").wait(1).output
    assert "no place in a recording" in replayer(programs, "zeromq", "--from", "noon").wait(1).output
    assert "nothing of the stream" in replayer(programs, "zeromq", "--from", f"{1:016x}:2:3").wait(1).output
    assert "--max-size" in programs.run("fmq", "record", "--help").output


def test_a_full_disk_makes_the_recorder_wait(programs: Programs, transport: str, ends: fmq.Transport) -> None:
    with small_disk("10m") as disk:
        (disk / "ballast").write_bytes(bytes(7 << 20))
        process = device(
            programs, transport, "fmq record", "type=pull,method=connect,rcvBufSize=10", "--recording", disk / "run"
        )
        push = ends.channel("push", bind=ADDRESS, sndBufSize=10, sndKernelSize=65536)
        count = send_until_blocked(push, 0, lambda: "No space left" in process.output)
        summary = inspect(programs, disk / "run")
        assert summary["damage"] == [] and 0 < summary["contents"]["messages"] < count
        (disk / "ballast").unlink()
        recording = fmq.Recording(disk / "run")
        assert [tag_of(recording.read(LONG).parts)[1] for _ in range(count)] == list(range(count))

        # Up to a batch of the disk stays free. A recorder that was only slow fills it meanwhile.
        count = send_until_blocked(push, count, lambda: bytes_in(disk) > 9.3e6)
        time.sleep(1)
        send_until_blocked(push, count, lambda: True)
        process.signal(signal.SIGTERM)
        assert "are not in the recording" in process.wait(1).output
        assert inspect(programs, disk / "run")["damage"] == []
        push.set("linger", 0)


@pytest.mark.timeout(120 + 3 * KILLS)
def test_a_killed_recorder_loses_only_its_last_batch(programs: Programs) -> None:
    chance, number = random.Random(SEED), 0
    kills_before: Counter[int] = Counter()
    with fmq.Transport("shmem") as sender:
        push = sender.channel("push", bind=ADDRESS, sndBufSize=50, linger=0)
        for _ in range(KILLS):
            process = recorder(programs, "shmem", "--segment-size", "3MB")
            process.expect("Recording in")
            more = chance.randrange(400)
            send(push, range(number, number + more))
            number += more
            process.signal(signal.SIGKILL)
            process.wait(-signal.SIGKILL)
            summary = programs.run("fmq", "inspect", "--json", "run").json()
            assert all(it["kind"] == "torn tail" for it in summary["damage"])
            kills_before[summary["last"]["index"] + 1 if summary["last"] else 0] += 1
        recorder(programs, "shmem").expect("Recording in")
        send(push, range(number, number + 1))
        recording, numbers = fmq.Recording("run"), [-1]
        while numbers[-1] < number:
            numbers.append(tag_of(recording.read(LONG).parts)[1])
    for index, (before, after) in enumerate(pairwise(numbers)):
        lost = sum(len(part) for number in range(before + 1, after) for part in numbered(number))
        # A batch and the message in hand, for each kill. Recorders that die before they write share one gap.
        assert after > before and lost <= kills_before[index] * ((1 << 20) + max(SIZES))
    assert inspect(programs, "run")["damage"] == []


def test_a_recording_of_version_1_is_still_read(programs: Programs) -> None:
    expected = (KEPT / "listing.txt").read_text()
    assert programs.run("fmq", "inspect", "--list", KEPT).stdout == expected
    assert numbers_in(fmq.Recording(KEPT)) == list(range(len(expected.splitlines())))
    assert numbers_in(fmq.Recording(KEPT, next(fmq.Recording(KEPT, "index:9")).position)) == [9, 10, 11]
