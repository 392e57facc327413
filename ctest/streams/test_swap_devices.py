"""Swap in unchanged devices, and under signals and kills."""

import contextlib
import random
import re
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path

import pytest
from journals import KILLS, SEED, bytes_in, device, segments, tag_of
from numbering import ADDRESS

import fmq
from fmq_testing import LONG, Process, Programs, eventually, shm_files

SWAP = "type=push,swapSize=1GB,swapDir=swap"


def peak_memory(process: Process) -> int:
    """Its resident pages and those of /dev/shm, which counts the shared ones twice."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 + sum(path.stat().st_blocks * 512 for path in shm_files())


@pytest.mark.parametrize(("here", "there"), [("bind", "connect"), ("connect", "bind")])
def test_a_sampler_stays_in_little_memory_until_a_late_sink_has_all(
    programs: Programs, transport: str, here: str, there: str
) -> None:
    sampler = device(programs, transport, "fairmq-bsampler", f"{SWAP},method={here}", "--max-iterations", 249)
    sampler.expect("closing waits")
    eventually(lambda: bytes_in("swap") > 250e6)
    assert peak_memory(sampler) < 200e6
    sink = device(programs, transport, "fairmq-sink", f"type=pull,method={there}", "--max-iterations", 249)
    assert "Received 249 messages" in sink.wait().output
    assert "ERROR" not in sampler.wait().output and not list(Path("swap").iterdir())


def test_a_stalled_receiver_earns_no_longer_queue(programs: Programs) -> None:
    with fmq.Transport("shmem") as receiver, receiver.channel("pull", bind=ADDRESS):
        sampler = device(programs, "shmem", "fairmq-bsampler", f"{SWAP},method=connect", "--max-iterations", 249)
        sampler.expect("closing waits")
        eventually(lambda: bytes_in("swap") > 200e6)
        assert peak_memory(sampler) < 200e6


def test_a_signal_leaves_all_for_the_next_start(programs: Programs, transport: str) -> None:
    flags = ("--msg-size", 1000, "--max-iterations", 4999)
    sampler = device(programs, transport, "fairmq-bsampler", f"{SWAP},method=connect", *flags)
    sampler.expect("closing waits")
    sampler.signal(signal.SIGTERM)
    assert "5000 messages stay in" in sampler.wait(timeout=10).output
    sampler = device(programs, transport, "fairmq-bsampler", f"{SWAP},method=connect", *flags)
    sampler.expect("an earlier start left 5000 messages")
    device(programs, transport, "fairmq-sink", "type=pull,method=bind", "--max-iterations", 9999).wait()
    sampler.wait()


def test_status_shows_the_swap(programs: Programs) -> None:
    flags = ("--msg-size", 1000, "--max-iterations", 0, "--msg-rate", 20000)
    device(programs, "shmem", "fairmq-bsampler", f"{SWAP},method=bind", *flags)
    eventually(lambda: segments("swap"))
    eventually(lambda: re.search(r'"swap_bytes": ?[1-9]', programs.run("fmq", "status", "--json").output))


@pytest.mark.timeout(120 + 3 * KILLS)
def test_a_killed_sender_loses_only_what_was_in_memory(programs: Programs, transport: str) -> None:
    chance, seen_on_disk, got = random.Random(SEED), set(), []

    def read(timeout: float) -> None:
        got.append(tag_of(pull.receive_parts(timeout)))

    with fmq.Transport(transport) as receiver:
        pull = receiver.channel("pull", bind=ADDRESS, rcvBufSize=50)
        for life in range(KILLS):
            sender = programs.start(
                sys.executable, "-S", Path(__file__).with_name("swapping_sender.py"), transport, life
            )
            sender.expect("sending")
            # The kill comes while the receiver stalls, or just after it has made room.
            time.sleep(chance.uniform(0, 0.02))
            for _ in range(chance.choice([0, chance.randrange(800)])):
                read(LONG)
            sender.signal(signal.SIGKILL)
            sender.wait(-signal.SIGKILL)
            [folder] = Path("swap").iterdir()
            # Damage other than a torn tail would raise an error.
            seen_on_disk |= {tag_of(record.parts) for record in fmq.Recording(folder)}
        with fmq.Transport(transport, id="sender") as last:
            push = last.channel("push", connect=ADDRESS, swapSize="64MB", swapDir="swap", linger=0)
            missing = seen_on_disk.difference(got)
            while missing or segments("swap"):
                with contextlib.suppress(TimeoutError):
                    read(0.1)
                    missing.discard(got[-1])
            push.close()
        with contextlib.suppress(TimeoutError):
            while True:
                read(0.2)
    assert seen_on_disk
    # A start repeats at most what the transport held, and libzmq's batch of 128 KiB.
    assert len(got) - len(set(got)) <= KILLS * 200
    lives = defaultdict(list)
    for life, number in dict.fromkeys(got):
        lives[life].append(number)
    # Its queue outlives a shmem sender, so only the end of what it sent can be lost.
    assert transport == "zeromq" or all(numbers == list(range(len(numbers))) for numbers in lives.values())
