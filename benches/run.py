"""Times libfmq from C and C++, beside each peer that is given, then from Fortran, and from Python beside pyzmq.

The libraries take turns within each row, since times drift on a shared or virtual machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB

Figures = dict[str, float]


@dataclass(frozen=True)
class Library:
    name: str
    workloads: tuple[str | Path, ...]
    sink: Path | None = None
    # Follows the name of each workload.
    variant: str = ""

    @classmethod
    def built_in(cls, name: str, folder: Path, language: str) -> "Library":
        return cls(name, (folder / f"bench-{language}",), folder / f"idle-{language}")


@dataclass(frozen=True)
class Ratio:
    name: str
    ours: Library
    theirs: Library


Column = Library | Ratio


@dataclass(frozen=True)
class Unit:
    name: str
    scale: float
    higher_is_better: bool


MILLIONS = Unit("M/s", 1e-6, higher_is_better=True)
THOUSANDS = Unit("k/s", 1e-3, higher_is_better=True)
MICROSECONDS = Unit("us", 1e6, higher_is_better=False)
PERCENT = Unit("% of a core", 100, higher_is_better=False)


def gigabytes(message_size: int) -> Unit:
    return Unit("GB/s", message_size * 1e-9, higher_is_better=True)


@dataclass(frozen=True)
class Row:
    name: str
    unit: Unit
    measure: Callable[[Library, float], Figures]


def workload(name: str, transport: str, size: int) -> Callable[[Library, float], Figures]:
    def measure(library: Library, seconds: float) -> Figures:
        command = [*library.workloads, name + library.variant, transport, str(size), str(seconds)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=seconds + 60).stdout
        figures: Figures = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        return figures

    return measure


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) * 1e-9


def idle(transport: str) -> Callable[[Library, float], Figures]:
    def measure(library: Library, seconds: float) -> Figures:
        session = f"fmq-bench-{os.getpid()}"
        command = [str(library.sink), "--id", "idle", "--control", "static", "--transport", transport]
        command += ["--session", session, "--shm-monitor", "false"]
        command += ["--channel-config", f"name=data,type=pull,method=bind,address=ipc://@{session}"]
        # Long enough to hold the work that a device does once a second.
        seconds = max(seconds, 2)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as device:
            try:
                time.sleep(0.5)
                before = cpu_seconds(device.pid)
                time.sleep(seconds)
                if device.poll() is not None:
                    raise subprocess.CalledProcessError(device.returncode, command)
                return {"share": (cpu_seconds(device.pid) - before) / seconds}
            finally:
                device.terminate()

    return measure


ROWS = [
    Row("shmem-64B", MILLIONS, workload("stream", "shmem", 64)),
    Row("shmem-4KiB", MILLIONS, workload("stream", "shmem", 4 * KIB)),
    Row("shmem-16KiB", MILLIONS, workload("stream", "shmem", 16 * KIB)),
    Row("shmem-1MiB", MILLIONS, workload("stream", "shmem", MIB)),
    Row("shmem-8MiB", MILLIONS, workload("stream", "shmem", 8 * MIB)),
    Row("shmem-8-parts-1KiB", MILLIONS, workload("parts", "shmem", KIB)),
    Row("shmem-region-1KiB", MILLIONS, workload("region", "shmem", KIB)),
    Row("shmem-batch-64B", MILLIONS, workload("batch", "shmem", 64)),
    Row("shmem-batch-4KiB", MILLIONS, workload("batch", "shmem", 4 * KIB)),
    Row("shmem-copies-64B", MILLIONS, workload("copies", "shmem", 64)),
    *(
        Row(f"shmem-{name}-4KiB", MILLIONS, workload(name, "shmem", 4 * KIB))
        for name in ("chain-of-3", "chain-of-16", "4-to-1", "1-to-4", "copy-to-4")
    ),
    Row("shmem-round-trip-64B", MICROSECONDS, workload("round-trip", "shmem", 64)),
    Row("shmem-idle", PERCENT, idle("shmem")),
    Row("zeromq-64B", MILLIONS, workload("stream", "zeromq", 64)),
    Row("zeromq-1KiB", gigabytes(KIB), workload("stream", "zeromq", KIB)),
    Row("zeromq-16KiB", gigabytes(16 * KIB), workload("stream", "zeromq", 16 * KIB)),
    Row("zeromq-32KiB", gigabytes(32 * KIB), workload("stream", "zeromq", 32 * KIB)),
    Row("zeromq-256KiB", gigabytes(256 * KIB), workload("stream", "zeromq", 256 * KIB)),
    Row("zeromq-1MiB", gigabytes(MIB), workload("stream", "zeromq", MIB)),
    Row("zeromq-8MiB", gigabytes(8 * MIB), workload("stream", "zeromq", 8 * MIB)),
    Row("zeromq-round-trip-64B", MICROSECONDS, workload("round-trip", "zeromq", 64)),
    Row("zeromq-idle", PERCENT, idle("zeromq")),
]
ICEORYX2_ROWS = [
    Row("iceoryx2-64B", MILLIONS, workload("stream", "shmem", 64)),
    Row("iceoryx2-16KiB", MILLIONS, workload("stream", "shmem", 16 * KIB)),
    Row("iceoryx2-round-trip-64B", MICROSECONDS, workload("round-trip", "shmem", 64)),
]
AERON_ROWS = [
    Row("aeron-copies-64B", MILLIONS, workload("copies", "shmem", 64)),
    Row("aeron-round-trip-64B", MICROSECONDS, workload("round-trip-copies", "shmem", 64)),
]
TCP_ROWS = [
    Row("tcp-256KiB", gigabytes(256 * KIB), workload("stream", "zeromq", 256 * KIB)),
    Row("tcp-1MiB", gigabytes(MIB), workload("stream", "zeromq", MIB)),
    Row("tcp-8MiB", gigabytes(8 * MIB), workload("stream", "zeromq", 8 * MIB)),
    Row("tcp-every-byte-1MiB", gigabytes(MIB), workload("every-byte", "zeromq", MIB)),
]
MEMORY_ROWS = [Row("every-byte-1MiB", gigabytes(MIB), workload("every-byte", "shmem", MIB))]
FORTRAN_ROWS = [
    Row("fortran-shmem-64B", MILLIONS, workload("stream", "shmem", 64)),
    Row("fortran-shmem-1MiB", MILLIONS, workload("stream", "shmem", MIB)),
    Row("fortran-shmem-8-parts-1KiB", MILLIONS, workload("parts", "shmem", KIB)),
    Row("fortran-shmem-region-1KiB", MILLIONS, workload("region", "shmem", KIB)),
    Row("fortran-shmem-batch-64B", MILLIONS, workload("batch", "shmem", 64)),
    Row("fortran-shmem-copies-64B", MILLIONS, workload("copies", "shmem", 64)),
    Row("fortran-shmem-round-trip-64B", MICROSECONDS, workload("round-trip", "shmem", 64)),
    Row("fortran-zeromq-1KiB", gigabytes(KIB), workload("stream", "zeromq", KIB)),
]
PYTHON_ROWS = [
    Row("python-shmem-64B", MILLIONS, workload("bytes", "shmem", 64)),
    Row("python-shmem-1MiB", THOUSANDS, workload("in-place", "shmem", MIB)),
    Row("python-shmem-round-trip-64B", MICROSECONDS, workload("round-trip", "shmem", 64)),
    Row("python-zeromq-64B", MILLIONS, workload("bytes", "zeromq", 64)),
    Row("python-zeromq-1KiB", gigabytes(KIB), workload("bytes", "zeromq", KIB)),
    Row("python-zeromq-16KiB", gigabytes(16 * KIB), workload("bytes", "zeromq", 16 * KIB)),
    Row("python-zeromq-1MiB", gigabytes(MIB), workload("in-place", "zeromq", MIB)),
    Row("python-zeromq-1MiB-copied", gigabytes(MIB), workload("bytes", "zeromq", MIB)),
    Row("python-zeromq-8-parts-1KiB", THOUSANDS, workload("parts", "zeromq", KIB)),
    Row("python-zeromq-round-trip-64B", MICROSECONDS, workload("round-trip", "zeromq", 64)),
]


def compiled_columns(libfmq: Path, fairmq: Path | None) -> list[Column]:
    c, cpp = Library.built_in("libfmq, C", libfmq, "c"), Library.built_in("libfmq, C++", libfmq, "cpp")
    columns: list[Column] = [c, cpp, Ratio("C++ to C", cpp, c)]
    if fairmq:
        theirs = Library.built_in("FairMQ", fairmq, "cpp")
        columns += [theirs, Ratio("Advantage", cpp, theirs)]
    return columns


def beside(libfmq: Path, theirs: Library) -> list[Column]:
    ours = Library.built_in("libfmq, C", libfmq, "c")
    return [ours, theirs, Ratio("Advantage", ours, theirs)]


def fortran_columns(libfmq: Path) -> list[Column]:
    c, fortran = Library.built_in("C", libfmq, "c"), Library("Fortran", (libfmq / "bench-fortran",))
    inlined = Library("Fortran, inlined", (libfmq / "bench-fortran-inlined",))
    return [c, fortran, Ratio("Fortran to C", fortran, c), inlined, Ratio("Inlined to C", inlined, c)]


def python_with_package(programs: Path) -> tuple[str, ...]:
    """Builds the package as a user would, and installs it among the programs. Gives the command that finds it."""
    benches, package = Path(__file__).resolve().parent, programs / "python"
    install = ["-m", "pip", "install", "--quiet", "--no-build-isolation", "--upgrade", "--target", str(package)]
    subprocess.run([sys.executable, *install, benches.parent / "bindings/python"], check=True)
    return ("env", f"PYTHONPATH={package}", sys.executable)


def python_columns(programs: Path) -> list[Column]:
    command = (*python_with_package(programs), str(Path(__file__).resolve().parent / "with_python.py"))
    ours, theirs = (Library(name, (*command, name)) for name in ("libfmq", "pyzmq"))
    return [ours, theirs, Ratio("Advantage", ours, theirs)]


def rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def summary(values: list[float]) -> str:
    return f"{rounded(statistics.median(values))} ({rounded(min(values))} to {rounded(max(values))})"


def advantage(unit: Unit, ours: list[float], theirs: list[float]) -> str:
    better, worse = (ours, theirs) if unit.higher_is_better else (theirs, ours)
    divisor = statistics.median(worse)
    return f"{rounded(statistics.median(better) / divisor)}x" if divisor else "-"


def print_cells(columns: list[Column], cells: list[str]) -> None:
    widths = [30, 11, *(len(column.name) if isinstance(column, Ratio) else 26 for column in columns)]
    print("| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |", flush=True)


def report(row: Row, columns: list[Column], repetitions: int, seconds: float) -> None:
    libraries = [column for column in columns if isinstance(column, Library)]
    runs: dict[Library, list[Figures]] = {library: [] for library in libraries}
    for repetition in range(repetitions):
        for library in reversed(libraries) if repetition % 2 else libraries:
            runs[library].append(row.measure(library, seconds))

    names = list(runs[libraries[0]][0])
    for name in names:
        values = {library: [figures[name] * row.unit.scale for figures in runs[library]] for library in libraries}
        cells = [
            advantage(row.unit, values[it.ours], values[it.theirs]) if isinstance(it, Ratio) else summary(values[it])
            for it in columns
        ]
        print_cells(columns, [f"{row.name}, {name}" if len(names) > 1 else row.name, row.unit.name, *cells])


def table(rows: list[Row], columns: list[Column], repetitions: int, seconds: float) -> None:
    titles = ["Row", "Unit", *(column.name for column in columns)]
    print()
    print_cells(columns, titles)
    print_cells(columns, ["---"] * len(titles))
    for row in rows:
        report(row, columns, repetitions, seconds)


def main() -> None:
    names = [
        row.name for row in ROWS + ICEORYX2_ROWS + AERON_ROWS + TCP_ROWS + MEMORY_ROWS + FORTRAN_ROWS + PYTHON_ROWS
    ]
    parser = argparse.ArgumentParser(description=__doc__, epilog="Rows: " + " ".join(names))
    parser.add_argument("rows", nargs="*", default=[""], help="parts of row names, or patterns; all rows by default")
    parser.add_argument("--libfmq", type=Path, required=True, help="where benches/ was built against libfmq")
    for peer in ("FairMQ", "iceoryx2", "Aeron"):
        parser.add_argument(f"--{peer.lower()}", type=Path, help=f"where benches/ was built against {peer}")
    parser.add_argument("--repetitions", type=int, help="5 by default")
    parser.add_argument("--seconds", type=float, help="measured in each run, after its warm-up; 1 by default")
    parser.add_argument("--quick", action="store_true", help="one repetition of 0.3 seconds")
    options = parser.parse_args()

    repetitions, seconds = (1, 0.3) if options.quick else (5, 1.0)
    repetitions = repetitions if options.repetitions is None else options.repetitions
    seconds = seconds if options.seconds is None else options.seconds
    if repetitions < 1 or not seconds > 0:
        parser.error("--repetitions and --seconds must be above 0")
    for pattern in options.rows:
        if not any(fnmatch(name, f"*{pattern}*") for name in names):
            parser.error(f"no row matches {pattern!r}; --help lists them")

    def chosen(rows: list[Row]) -> list[Row]:
        return [row for row in rows if any(fnmatch(row.name, f"*{pattern}*") for pattern in options.rows)]

    print(f"Median (least to most) of {repetitions} x {seconds:g} s")
    if rows := chosen(ROWS):
        table(rows, compiled_columns(options.libfmq, options.fairmq), repetitions, seconds)
    for all_rows, theirs in (
        (ICEORYX2_ROWS, options.iceoryx2 and Library.built_in("iceoryx2", options.iceoryx2, "c")),
        (AERON_ROWS, options.aeron and Library.built_in("Aeron", options.aeron, "c")),
        (TCP_ROWS, Library.built_in("Plain TCP", options.libfmq, "tcp")),
        (MEMORY_ROWS, Library("One process", (options.libfmq / "bench-c",), variant="-alone")),
    ):
        if theirs and (rows := chosen(all_rows)):
            table(rows, beside(options.libfmq, theirs), repetitions, seconds)
    if rows := chosen(FORTRAN_ROWS):
        table(rows, fortran_columns(options.libfmq), repetitions, seconds)
    if rows := chosen(PYTHON_ROWS):
        table(rows, python_columns(options.libfmq), repetitions, seconds)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"run.py: {error}")
