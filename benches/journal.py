"""Times swap, recording and replay with the library's own programs, beside the disk that they write to.

Each row that writes ends with all its data synced, as the disk's own row does. The rows take turns.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

MB = 1_000_000
Figures = dict[str, float]
Process = subprocess.Popen[str]
Running = contextlib.AbstractContextManager[Process]


class Bench:
    def __init__(self, programs: Path, folder: Path, transport: str) -> None:
        self.programs, self.folder, self.transport = programs, folder, transport
        self.session = f"bench-{os.getpid()}"

    @contextlib.contextmanager
    def device(self, command: str, channel: str, *flags: object) -> Iterator[Process]:
        program, *words = command.split()
        words += ["--id", command.split()[-1], "--session", self.session, "--transport", self.transport]
        words += ["--control", "static", "--channel-config", f"name=data,address=ipc://@{self.session},{channel}"]
        with subprocess.Popen(
            [self.programs / program, *words, *map(str, flags)], stdout=subprocess.PIPE, text=True, cwd=self.folder
        ) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGTERM)
                process.communicate()

    def sampler(self, size: int, count: int, channel: str = "") -> Running:
        flags = ("--msg-size", size, "--max-iterations", count - 1)
        return self.device("fairmq-bsampler", f"type=push,method=bind{channel}", *flags)

    def sink(self, count: int) -> Running:
        return self.device("fairmq-sink", "type=pull,method=connect", "--max-iterations", count - 1)

    def disk(self, total: int) -> float:
        """Bytes a second, for plain writes of 1 MB and one sync."""
        block, path = os.urandom(MB), self.folder / "plain"
        with path.open("wb", buffering=0) as file:
            start = time.monotonic()
            for _ in range(total // MB):
                file.write(block)
            os.fdatasync(file.fileno())
            seconds = time.monotonic() - start
        path.unlink()
        return total / seconds

    def swap(self, size: int, count: int) -> tuple[float, float, int]:
        """Messages a second into the swap and out of it, and the sampler's peak memory with /dev/shm."""
        before = used_shm()
        with self.sampler(size, count, f",swapSize={2 * (size + 100) * count},swapDir=swap") as sampler:
            seconds = seconds_of(sampler, "Done")
            start = time.monotonic()
            for path in (self.folder / "swap").rglob("*.fmqr"):
                with path.open("rb") as file:
                    os.fdatasync(file.fileno())
            seconds += time.monotonic() - start
            memory = peak_resident(sampler) + used_shm() - before
            with self.sink(count) as sink:
                drain_seconds = seconds_of(sink, f"Received {count - 1} messages")
            assert sampler.wait() == 0
        return count / seconds, count / drain_seconds, memory

    def record(self, size: int, count: int) -> float:
        """Messages a second. The recorder's own time includes its sync."""
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        flags = ("--recording", "run", "--max-messages", count)
        with self.sampler(size, count) as sampler:
            line_with(sampler, "Sending")
            with self.device("fmq record", "type=pull,method=connect", *flags) as recorder:
                return count / seconds_of(recorder, f"Recorded {count} messages")

    def replay(self, count: int) -> float:
        with self.device("fmq replay", "type=push,method=bind", "--recording", "run") as replayer:
            line_with(replayer, "running")
            with self.sink(count) as sink:
                return count / seconds_of(sink, f"Received {count - 1} messages")

    def stream(self, size: int, count: int, channel: str) -> float:
        """Messages in the third second. Until the two have met, the swap is in use."""
        with self.sink(count) as sink, self.sampler(size, count, channel):
            return [float(line_with(sink, r"in: (\S+) ")[1]) for _ in range(3)][-1]


def line_with(process: Process, pattern: str) -> re.Match[str]:
    assert process.stdout
    lines = []
    for line in process.stdout:
        if found := re.search(pattern, line):
            return found
        lines.append(line)
    raise SystemExit(f"{process.args!r} ended without printing {pattern!r}:\n{''.join(lines)}")


def seconds_of(process: Process, start: str) -> float:
    return float(line_with(process, rf"{start}.* in ([\d.]+)ms")[1]) / 1000


def peak_resident(process: Process) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024


def used_shm() -> int:
    return shutil.disk_usage("/dev/shm").used


def measure_disk_rows(bench: Bench, total: int) -> Figures:
    disk, figures = bench.disk(total), {}
    figures["disk, MB/s"] = disk / MB
    for name, size, count in [("1 MB", MB, total // MB), ("64 B", 64, min(total // 64, 50_000_000))]:
        swapped, drained, memory = bench.swap(size, count)
        recorded, replayed = bench.record(size, count), bench.replay(count)
        shutil.rmtree(bench.folder / "run")
        scale, unit = (size / MB, "MB/s") if size == MB else (1e-6, "M/s")
        for work, rate in [("swap", swapped), ("drain", drained), ("record", recorded), ("replay", replayed)]:
            figures[f"{name}: {work}, {unit}"] = rate * scale
        figures[f"{name}: swap, % of the disk"] = 100 * swapped * size / disk
        figures[f"{name}: record, % of the disk"] = 100 * recorded * size / disk
        figures[f"{name}: replay / record"] = replayed / recorded
        figures[f"{name}: memory while swapping, MB"] = memory / MB
    return figures


def measure_unused_swap(bench: Bench) -> Figures:
    figures = {}
    for name, size in [("64 B", 64), ("4 KiB", 4096), ("1 MB", MB)]:
        plain, with_swap = (bench.stream(size, 10**15, it) for it in ("", ",swapSize=1GB,swapDir=unused"))
        shutil.rmtree(bench.folder / "unused", ignore_errors=True)
        figures[f"{name}: no swap, M/s"] = plain / 1e6
        figures[f"{name}: with an unused swap, % of that"] = 100 * with_swap / plain
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of fmq and the fairmq-* programs, in a release build")
    parser.add_argument("--folder", type=Path, default=Path("/var/tmp"), help="where to write")
    parser.add_argument("--gigabytes", type=float, default=10, help="how much each row writes")
    parser.add_argument("--transport", default="shmem")
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--only", choices=["disk", "unused"])
    arguments = parser.parse_args()
    results = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="fmq-bench-", dir=arguments.folder) as folder:
        bench = Bench(arguments.programs.absolute(), Path(folder), arguments.transport)
        for _ in range(arguments.repetitions):
            figures = measure_disk_rows(bench, int(arguments.gigabytes * 1e9)) if arguments.only != "unused" else {}
            for name, value in (figures | (measure_unused_swap(bench) if arguments.only != "disk" else {})).items():
                results[name].append(value)
    print("| Figure | Median | Range |\n|---|---|---|")
    for name, values in results.items():
        print(f"| {name} | {statistics.median(values):.4g} | {min(values):.4g} to {max(values):.4g} |")


if __name__ == "__main__":
    main()
