"""`make waypoint-bench`: waypoints beside a direct client of the same broker, and their memory behind a backlog.

Each time is that of a whole process: the direct client, or the `fairmq-bsampler` or `fairmq-sink` at a waypoint. The
sampler ends only once the broker has accepted all. Both clients write messages of the same form, with an id, since a
broker's speed depends on that. FMQ_SCALE=0.01 makes all counts a hundred times smaller.
"""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles

import pytest
from brokers import Broker, running
from ends import Ends

from fmq_testing import Process, Programs

SCALE = float(os.environ.get("FMQ_SCALE", "1"))
ROUNDS = int(os.environ.get("FMQ_ROUNDS", "8"))

Show = Callable[[str], None]


@pytest.fixture(scope="module")
def broker() -> Iterator[Broker]:
    with running(1) as (started,):
        yield started


@pytest.fixture
def show(capsys: pytest.CaptureFixture[str]) -> Show:
    def show(row: str) -> None:
        with capsys.disabled():
            print(f"\n| {row} |", end="")

    return show


def start_end(ends: Ends, verb: str, count: int, size: int) -> Process:
    # The programs move one more than they are told.
    flags = ["--max-iterations", str(count - 1)]
    if verb == "send":
        channel = "name=data,type=push,method=connect,address=ipc://@end"
        return ends.device("fairmq-bsampler", "--msg-size", size, *flags, channels=[channel])
    return ends.device(
        "fairmq-sink", *flags, channels=["name=data,type=pull,method=connect,address=ipc://@end,sequence=ids"]
    )


def start_waypoint(ends: Ends, verb: str, url: str) -> Process:
    waypoint = ends.waypoint("end", url) if verb == "send" else ends.waypoint(url, "end")
    waypoint.expect("connected")
    return waypoint


def stop(process: Process) -> None:
    process.signal(signal.SIGTERM)
    process.wait()


def seconds(start: Callable[..., Process], *arguments: object) -> float:
    began, process = time.monotonic(), start(*arguments)
    # Popen's wait with a timeout would look only every 50 ms.
    assert process.popen.wait() == 0, process.output
    return time.monotonic() - began


# A quorum queue starts a new log after 512 MiB, which slows it. With a whole number of logs, each run meets as many.
@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
@pytest.mark.parametrize(("size", "count"), [(1024, 80_000), (65536, 16_384)])
def test_rate(programs: Programs, broker: Broker, show: Show, queue_type: str, size: int, count: int) -> None:
    ends, count = Ends(programs), int(count * SCALE)
    rates: dict[tuple[str, str], list[float]] = {}

    def rate(verb: str, client: str, queue: str) -> float:
        if client == "direct":
            took = seconds(programs.start, "direct-amqp", verb, broker.port, queue, count, size)
        else:
            waypoint = start_waypoint(ends, verb, broker.url(queue))
            took = seconds(start_end, ends, verb, count, size)
            stop(waypoint)
        assert broker.depth(queue) == (count if verb == "send" else 0)
        return count / took

    # Four rounds have each order of the writers with each order of the readers.
    clients = "direct", "waypoint"
    for number in range(ROUNDS):
        writers, readers = (clients[:: -1 if number & bit else 1] for bit in (1, 2))
        for writer, reader in zip(writers, readers, strict=True):
            queue = broker.create(queue_type=queue_type)
            for verb, client in (("send", writer), ("receive", reader)):
                rates.setdefault((verb, client), []).append(rate(verb, client, queue))
            broker.delete(queue)
    for verb in ("send", "receive"):
        direct, ours = rates[verb, "direct"], rates[verb, "waypoint"]
        # The host's speed drifts, so a rate is compared with that of its own round.
        shares = [own / yardstick for own, yardstick in zip(ours, direct, strict=True)]
        row = f"direct {median(direct):,.0f}/s | waypoint {median(ours):,.0f}/s | {median(shares):.0%}"
        low, _, high = quantiles(shares, method="inclusive")
        spread = f"middle half {low:.0%} to {high:.0%} | all {min(shares):.0%} to {max(shares):.0%}"
        show(f"{queue_type} | {size // 1024} KiB | {verb} | {row} | {spread}")


def resident_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return sum(int(kib) for kib in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)) / 1024


def test_memory(programs: Programs, broker: Broker, show: Show) -> None:
    ends, queue, count = Ends(programs), broker.create(), int(1_000_000 * SCALE)
    for verb in ("send", "receive"):
        waypoint = start_waypoint(ends, verb, broker.url(queue))
        idle, end, samples = resident_mib(waypoint), start_end(ends, verb, count, 1024), []
        while end.is_running:
            time.sleep(0.1)
            samples.append(resident_mib(waypoint))
        end.wait()
        stop(waypoint)
        assert broker.depth(queue) == (count if verb == "send" else 0)
        early = max(samples[: len(samples) // 10 + 1])
        row = f"{idle:.1f} MiB with no peer | {early:.1f} MiB in the first tenth | {max(samples):.1f} MiB at most"
        show(f"{count:,} messages of 1 KiB | {verb} | {row}")
