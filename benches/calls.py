"""Times what users call beyond a bare link: devices in each language, the fairmq-* programs, starting and stopping.

The libraries take turns within each row. The devices are in calls/.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from enum import IntEnum
from fnmatch import fnmatch
from pathlib import Path

from output import line_with
from run import (
    KIB,
    MIB,
    MILLIONS,
    THOUSANDS,
    Column,
    Figures,
    Library,
    Ratio,
    Row,
    Unit,
    python_with_package,
    table,
    workload,
)

MILLISECONDS = Unit("ms", 1e3, higher_is_better=False)
PER_SECOND = Unit("/s", 1, higher_is_better=True)
SESSION = f"fmq-calls-{os.getpid()}"
LONGEST_WAIT_S = 15
SOURCES = Path(__file__).resolve().parent / "calls"
COMPILED_LANGUAGES = {"C": "c", "C++": "cpp", "Fortran": "fortran"}

Measure = Callable[[Library, float], Figures]
Command = tuple[str | Path, ...]
Channel = dict[str, object]


class Role(IntEnum):
    SOURCE, ON_DATA, POLLER, ALLOCATOR = range(4)


@dataclass(frozen=True)
class Job:
    """What a device is told, in the order of calls/job.h."""

    role: Role = Role.ON_DATA
    size: int = 64
    # An allocator's sizes go from `size` to this, evenly in their logarithm.
    largest: int = 0
    parts: int = 1
    # The sub-channels of the source that carry data.
    streams: int = 1
    threads: int = 1
    held_mib: int = 0
    replies: bool = False
    # Whether the sink may miss messages.
    gaps: bool = False
    milliseconds: int = 0


def channel(name: str, socket_type: str, method: str, links: Sequence[object]) -> Channel:
    sockets = [{"address": f"ipc://@{SESSION}-{link}"} for link in links]
    return {"name": name, "type": socket_type, "method": method, "rateLogging": 0, "sockets": sockets}


class Stage:
    """Starts the devices of one run, and reads their lines."""

    def __init__(self, library: Library, transport: str, seconds: float, folder: Path) -> None:
        self.library, self.transport, self.seconds, self.folder = library, transport, seconds, folder
        self.devices: list[subprocess.Popen[str]] = []

    def start(self, what: Job | str, channels: list[Channel], *options: str) -> subprocess.Popen[str]:
        """Starts the library's device of calls/ with a job, or one of its fairmq-* programs, and sees it run."""
        name = f"device{len(self.devices)}"
        file = self.folder / f"{name}.json"
        file.write_text(json.dumps({"fairMQOptions": {"devices": [{"id": name, "channels": channels}]}}))
        job = replace(what, milliseconds=round(self.seconds * 1e3)) if isinstance(what, Job) else Job()
        command = [*self.library.workloads] if isinstance(what, Job) else [program(self.library, what)]
        command += ["--id", name, "--control", "static", "--transport", self.transport, "--session", SESSION]
        # FairMQ's monitor is a daemon that would outlive the run.
        command += [
            "--shm-monitor",
            "false",
            "--severity",
            "info",
            *(("--mq-config", str(file)) if channels else ()),
            *options,
        ]
        environment = {**os.environ, "JOB": " ".join(str(int(number)) for number in astuple(job))}
        device = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        self.devices.append(device)
        line_with(device, "---> RUNNING")
        return device


def program(library: Library, name: str) -> str:
    return f"{library.sink}/programs/fairmq-{name}"


@contextmanager
def staged(library: Library, transport: str, seconds: float) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(library, transport, seconds, Path(folder))

        def end_all(*_: object) -> None:
            for device in stage.devices:
                device.kill()

        signal.signal(signal.SIGALRM, end_all)
        signal.alarm(LONGEST_WAIT_S + round(2 * seconds))
        try:
            yield stage
        finally:
            signal.alarm(0)
            end_all()
            for device in stage.devices:
                with device:
                    device.wait()
            if transport == "shmem":
                subprocess.run([program(library, "shmmonitor"), "--cleanup", "-s", SESSION], stdout=subprocess.DEVNULL)


def figures_of(device: subprocess.Popen[str]) -> Figures:
    figures: Figures = json.loads(line_with(device, r"^\{.*")[0])
    return figures


def link(transport: str, job: Job, width: int = 1, types: tuple[str, str] = ("push", "pull")) -> Measure:
    """A source, and a sink with `width` sub-channels."""
    links = [0] * width if job.gaps else range(width)

    def measure(library: Library, seconds: float) -> Figures:
        with staged(library, transport, seconds) as stage:
            stage.start(replace(job, role=Role.SOURCE), [channel("data", types[0], "bind", sorted(set(links)))])
            return figures_of(stage.start(job, [channel("data", types[1], "connect", links)]))

    return measure


def forwarder(transport: str, name: str, size: int) -> Measure:
    inputs = [f"in{it}" for it in range(2 if name == "merger" else 1)]
    outputs = range(2 if name in ("splitter", "multiplier") else 1)
    job = Job(size=size, streams=len(inputs), gaps=name == "splitter")

    def measure(library: Library, seconds: float) -> Figures:
        with staged(library, transport, seconds) as stage:
            stage.start(replace(job, role=Role.SOURCE), [channel("data", "push", "bind", inputs)])
            ends = [channel("data-in", "pull", "connect", inputs), channel("data-out", "push", "bind", outputs)]
            stage.start(name, ends, "--out-channel", "data-out", "--multipart", "false")
            return figures_of(stage.start(job, [channel("data", "pull", "connect", outputs)]))

    return measure


def sampler_to_sink(transport: str, size: int) -> Measure:
    def measure(library: Library, seconds: float) -> Figures:
        with staged(library, transport, seconds) as stage:
            # FairMQ's sampler would end once the segment is full.
            options = ["--msg-size", str(size), "--shm-throw-bad-alloc", "false"]
            stage.start("bsampler", [channel("data", "push", "bind", [0])], *options)
            sink = stage.start("sink", [channel("data", "pull", "connect", [0])])
            time.sleep(2 * seconds)
            sink.terminate()
            count, milliseconds = line_with(sink, r"Received (\d+) messages in ([\d.]+)ms").groups()
            return {"rate": int(count) / float(milliseconds) * 1e3}

    return measure


def allocation(size: int, largest: int, threads: int, held_mib: int, segment_mib: int = 256) -> Measure:
    job = Job(Role.ALLOCATOR, size, largest, threads=threads, held_mib=held_mib)

    def measure(library: Library, seconds: float) -> Figures:
        with staged(library, "shmem", seconds) as stage:
            options = ["--shm-segment-size", str(segment_mib * MIB), "--shm-throw-bad-alloc", "true"]
            return figures_of(stage.start(job, [], *options))

    return measure


def life(transport: str, count: int) -> Measure:
    """The steps of a sink that binds `count` channels. If there are many, a source then connects to each."""

    def channels(socket_type: str, method: str) -> list[Channel]:
        return [channel(f"data{it:05}" if count > 1 else "data", socket_type, method, [it]) for it in range(count)]

    def measure(library: Library, seconds: float) -> Figures:
        figures: Figures = {}

        @contextmanager
        def step(name: str) -> Iterator[None]:
            start = time.perf_counter()
            yield
            figures[name] = time.perf_counter() - start

        job = Job(streams=count)
        with staged(library, transport, LONGEST_WAIT_S) as stage:
            with step("start"):
                sink = stage.start(job, channels("pull", "bind"))
            if count > 1:
                with step("connect"):
                    source = stage.start(replace(job, role=Role.SOURCE), channels("push", "connect"), "--rate", "1e5")
                    line_with(sink, "each stream has come")
                with step("stop source"):
                    source.terminate()
                    source.communicate()
            time.sleep(0.05)
            with step("stop"):
                sink.terminate()
                sink.communicate()
        return figures

    return measure


def link_rows(transport: str) -> list[Row]:
    requests, poller = ("req", "rep"), Job(Role.POLLER)
    rows = [
        ("on-data-64B", MILLIONS, link(transport, Job())),
        ("on-data-1MiB", THOUSANDS, link(transport, Job(size=MIB))),
        ("on-data-4-inputs", MILLIONS, link(transport, Job(streams=4), 4)),
        ("on-data-1-of-500", MILLIONS, link(transport, Job(), 500)),
        ("poll-2", MILLIONS, link(transport, replace(poller, streams=2), 2)),
        ("poll-500", MILLIONS, link(transport, replace(poller, streams=500), 500)),
        ("poll-1-of-500", THOUSANDS, link(transport, poller, 500)),
        ("poll-500-req-rep", THOUSANDS, link(transport, replace(poller, streams=500, replies=True), 500, requests)),
        ("req-rep-64B", THOUSANDS, link(transport, Job(replies=True), 1, requests)),
        ("req-rep-1MiB", THOUSANDS, link(transport, Job(size=MIB, replies=True), 1, requests)),
        ("pub-sub-64B", MILLIONS, link(transport, Job(gaps=True), 1, ("pub", "sub"))),
        ("pub-4-subs-64KiB", THOUSANDS, link(transport, Job(size=64 * KIB, gaps=True), 4, ("pub", "sub"))),
        ("10000-parts-64B", PER_SECOND, link(transport, Job(parts=10_000))),
        ("10000-parts-1KiB", PER_SECOND, link(transport, Job(size=KIB, parts=10_000))),
    ]
    return [Row(f"{transport}-{name}", unit, measure) for name, unit, measure in rows]


def program_rows(transport: str) -> list[Row]:
    rows = []
    for label, size, unit in (("64B", 64, MILLIONS), ("256KiB", 256 * KIB, THOUSANDS)):
        rows.append(Row(f"{transport}-bsampler-sink-{label}", unit, sampler_to_sink(transport, size)))
        for name in ("proxy", "splitter", "merger", "multiplier"):
            rows.append(Row(f"{transport}-{name}-{label}", unit, forwarder(transport, name, size)))
    lives = (("life", 1), ("1000-channels", 1000))
    return rows + [Row(f"{transport}-{name}", MILLISECONDS, life(transport, count)) for name, count in lives]


ALLOCATION_ROWS = [
    Row("allocate-1-thread", MILLIONS, allocation(KIB, KIB, 1, held_mib=1)),
    Row("allocate-4-threads", MILLIONS, allocation(KIB, KIB, 4, held_mib=4)),
    Row("allocate-mixed-10%", MILLIONS, allocation(64, 64 * KIB, 1, held_mib=26)),
    Row("allocate-mixed-90%", MILLIONS, allocation(64, 64 * KIB, 1, held_mib=230)),
    Row("allocate-mixed-90%-4-threads", MILLIONS, allocation(64, 64 * KIB, 4, held_mib=230)),
    Row("allocate-large-90%", MILLIONS, allocation(KIB, MIB, 1, held_mib=1843, segment_mib=2048)),
]
CPP_ROWS = [
    # FairMQ has no pub/sub on shmem.
    *(row for row in link_rows("shmem") if "-pub-" not in row.name),
    *program_rows("shmem"),
    *ALLOCATION_ROWS,
    *link_rows("zeromq"),
    *program_rows("zeromq"),
]
LANGUAGE_ROWS = [
    replace(row, name=row.name.replace("shmem", "languages"))
    for row in [*link_rows("shmem"), Row("shmem-life", MILLISECONDS, life("shmem", 1))]
]
ASYNCIO_ROWS = [
    Row(f"asyncio-{transport}-{name}-{label}", THOUSANDS, workload(name, transport, size))
    for transport in ("shmem", "zeromq")
    for name, label, size in (("stream", "64B", 64), ("stream", "256KiB", 256 * KIB), ("round-trip", "64B", 64))
]
ALL_ROWS = CPP_ROWS + LANGUAGE_ROWS + ASYNCIO_ROWS


def compiled(name: str, folder: Path, language: str) -> Library:
    return Library(name, (folder / f"calls-{language}",), folder)


def cpp_columns(libfmq: Path, fairmq: Path | None) -> list[Column]:
    ours = compiled("libfmq, C++", libfmq, "cpp")
    theirs = fairmq and compiled("FairMQ", fairmq, "cpp")
    return [ours, theirs, Ratio("Advantage", ours, theirs)] if theirs else [ours]


def language_columns(libfmq: Path, python: Command) -> list[Column]:
    columns: list[Column] = [compiled(name, libfmq, suffix) for name, suffix in COMPILED_LANGUAGES.items()]
    return [*columns, Library("Python", (*python, SOURCES / "device.py"), libfmq)]


def asyncio_columns(python: Command) -> list[Column]:
    ours, theirs = (Library(name, (*python, SOURCES / "with_asyncio.py", name)) for name in ("libfmq", "pyzmq"))
    return [ours, theirs, Ratio("Advantage", ours, theirs)]


def main() -> None:
    names = " ".join(row.name for row in ALL_ROWS)
    parser = argparse.ArgumentParser(description=__doc__, epilog="Rows: " + names.replace("%", "%%"))
    parser.add_argument("rows", nargs="*", default=[""], help="parts of row names, or patterns; all rows by default")
    parser.add_argument("--libfmq", type=Path, required=True, help="where benches/ was built against libfmq")
    parser.add_argument("--fairmq", type=Path, help="where benches/ was built against FairMQ")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="measured in each run, after its warm-up")
    options = parser.parse_args()
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))

    def chosen(rows: list[Row]) -> list[Row]:
        return [row for row in rows if any(fnmatch(row.name, f"*{pattern}*") for pattern in options.rows)]

    if not chosen(ALL_ROWS):
        parser.error("no row matches; --help lists them")
    print(f"Median (least to most) of {options.repetitions} x {options.seconds:g} s")
    if rows := chosen(CPP_ROWS):
        table(rows, cpp_columns(options.libfmq, options.fairmq), options.repetitions, options.seconds)
    python = python_with_package(options.libfmq) if chosen(LANGUAGE_ROWS + ASYNCIO_ROWS) else ()
    if rows := chosen(LANGUAGE_ROWS):
        table(rows, language_columns(options.libfmq, python), options.repetitions, options.seconds)
    if rows := chosen(ASYNCIO_ROWS):
        table(rows, asyncio_columns(python), options.repetitions, options.seconds)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"calls.py: {error}")
