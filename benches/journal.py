"""Times swap, recording and replay with the library's own programs, beside the disk that they write to.

Each row that writes ends with all its data synced, as the disk's own row does. The rows take turns.
"""

import argparse
import contextlib
import errno
import itertools
import mmap
import os
import re
import resource
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from output import line_with

MB = 1_000_000
MOST_MESSAGES = 50_000_000
UNUSED_SWAP = ",swapSize=1GB,swapDir=unused"
# What `getrusage` counts.
BLOCK = 512
# Linux 6.14 and later: write through the page cache, and give the pages back at once.
RWF_DONTCACHE = 0x80
Figures = dict[str, float]
Process = subprocess.Popen[str]
Running = contextlib.AbstractContextManager[Process]


class Bench:
    def __init__(self, programs: Path, folder: Path, transport: str) -> None:
        self.programs, self.folder, self.transport = programs, folder, transport
        self.session = f"bench-{uuid.uuid4().hex}"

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

    def sink(self, count: int, channel: str = "") -> Running:
        return self.device("fairmq-sink", f"type=pull,method=connect{channel}", "--max-iterations", count - 1)

    def disk(self, total: int) -> float:
        """Bytes a second, by the best of two ways that do not wait for new pages of the cache."""
        return max(self.write(total, 4, os.O_DIRECT, 0), self.write(total, 1, 0, RWF_DONTCACHE))

    def write(self, total: int, threads: int, open_flags: int, write_flags: int) -> float:
        """Bytes a second into a file that is allocated first and synced last, or 0 if the system lacks a flag."""
        path, block = self.folder / "plain", mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE)
        block.write(os.urandom(len(block)))
        offsets = range(0, total, len(block))
        try:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | open_flags), "wb") as file:
                start = time.monotonic()
                os.posix_fallocate(file.fileno(), 0, total)
                with ThreadPoolExecutor(threads) as pool:
                    written = sum(pool.map(lambda at: os.pwritev(file.fileno(), [block], at, write_flags), offsets))
                os.fdatasync(file.fileno())
                return written / (time.monotonic() - start)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise
            return 0
        finally:
            path.unlink(missing_ok=True)

    def swap(self, size: int, count: int) -> tuple[float, float, int]:
        """Messages a second into the swap and out of it, and the sampler's peak memory with /dev/shm."""
        before = used_shm()
        with self.sampler(size, count, swap_for(size, count)) as sampler:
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
        # The sampler writes no bytes, so the recorder would be the first to touch each page of a long queue.
        queue = min(1000, max(1, 16 * MB // size))
        with self.sampler(size, count, f",sndBufSize={queue}") as sampler:
            line_with(sampler, "Sending")
            with self.device("fmq record", f"type=pull,method=connect,rcvBufSize={queue}", *flags) as recorder:
                return count / seconds_of(recorder, f"Recorded {count} messages")

    def check_order(self, size: int, count: int) -> None:
        """The sampler writes no bytes, so a sequenced channel numbers them. Its receiver logs each one out of turn."""
        with self.sampler(size, count, f"{swap_for(size, count)},sequence=on") as sampler:
            line_with(sampler, "Done")
            with self.sink(count, ",sequence=on") as sink:
                outcome = line_with(sink, f".*(ERROR|WARN|Received {count - 1} messages).*")[0]
                assert "Received" in outcome, outcome
            assert sampler.wait() == 0

    def replay(self, count: int) -> tuple[float, int]:
        """Messages a second, and the bytes that were not in the cache."""
        before = children_usage().ru_inblock
        with self.device("fmq replay", "type=push,method=bind", "--recording", "run") as replayer:
            line_with(replayer, "running")
            with self.sink(count) as sink:
                rate = count / seconds_of(sink, f"Received {count - 1} messages")
        return rate, (children_usage().ru_inblock - before) * BLOCK

    def stream(self, size: int, count: int, both_ends: str, swap: str = "") -> tuple[float, int]:
        """Seconds from a sampler's first send until its sink has all, and the bytes that the two wrote to the disk."""
        before, limit = children_usage().ru_oublock, ("--max-iterations", count - 1)
        with self.device("fairmq-sink", f"type=pull,method=bind{both_ends}", *limit) as sink:
            line_with(sink, "running")
            channel = f"type=push,method=connect{both_ends}{swap}"
            with self.device("fairmq-bsampler", channel, "--msg-size", size, *limit) as sampler:
                line_with(sampler, "Sending")
                start = time.monotonic()
                line_with(sink, f"Received {count - 1} messages")
                seconds = time.monotonic() - start
        return seconds, (children_usage().ru_oublock - before) * BLOCK


def swap_for(size: int, count: int) -> str:
    return f",swapSize={2 * (size + 100) * count},swapDir=swap"


def children_usage() -> resource.struct_rusage:
    return resource.getrusage(resource.RUSAGE_CHILDREN)


def seconds_of(process: Process, start: str) -> float:
    return float(line_with(process, rf"{start}.* in ([\d.]+)ms")[1]) / 1000


def peak_resident(process: Process) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024


def used_shm() -> int:
    return shutil.disk_usage("/dev/shm").used


def measure_disk_rows(bench: Bench, total: int, sizes: list[int]) -> Figures:
    """A disk's speed may halve within seconds, so a row that writes stands against the mean of before and after it."""
    figures = {}
    for size in sizes:
        name, count = f"{size} B", min(total // size, MOST_MESSAGES)
        rates, disk = {}, [bench.disk(total)]
        rates["swap"], rates["drain"], memory = bench.swap(size, count)
        disk.append(bench.disk(total))
        rates["record"] = bench.record(size, count)
        # A recorder at full speed leaves little in the cache, and a host may take pages back at any time.
        rates["first replay"] = bench.replay(count)[0]
        rates["replay"], uncached = min((bench.replay(count) for _ in range(2)), key=lambda it: it[1])
        figures[f"{name}: replay, % from the cache"] = 100 - 100 * uncached / (size * count)
        shutil.rmtree(bench.folder / "run")
        disk.append(bench.disk(total))
        bench.check_order(size, count)
        figures[f"{name}: disk, MB/s"] = statistics.mean(disk) / MB
        scale, unit = (size / MB, "MB/s") if size >= 1024 else (1e-6, "M/s")
        figures |= {f"{name}: {work}, {unit}": rate * scale for work, rate in rates.items()}
        for work, around in ("swap", disk[:2]), ("record", disk[1:]):
            figures[f"{name}: {work}, % of the disk"] = 100 * rates[work] * size / statistics.mean(around)
        figures[f"{name}: replay / record"] = rates["replay"] / rates["record"]
        figures[f"{name}: memory while swapping, MB"] = memory / MB
    return figures


def measure_unused_swap(bench: Bench, size: int, runs: int, run_seconds: float, both_ends: str) -> Figures:
    """Many short runs take turns, since each start places its threads anew, and the machine's speed changes.

    No run is left out, even if it has swapped.
    """
    count = 1000
    while (seconds := bench.stream(size, count, both_ends)[0]) < run_seconds / 2:
        count *= 2
    count = round(count * run_seconds / seconds)
    results = defaultdict(list)
    for swap in itertools.islice(itertools.cycle(["", UNUSED_SWAP, UNUSED_SWAP, ""]), 2 * runs):
        results[swap].append(bench.stream(size, count, both_ends, swap))
    (plain, _), (with_swap, written) = (zip(*results[swap], strict=True) for swap in ("", UNUSED_SWAP))
    share = sum(plain) / sum(with_swap)
    spread = statistics.stdev(first - share * second for first, second in zip(plain, with_swap, strict=True))
    return {
        f"{size} B: no swap, M/s": runs * count / sum(plain) / 1e6,
        f"{size} B: with a swap, % of that": 100 * share,
        f"{size} B: two standard errors of that share": 200 * spread / statistics.mean(with_swap) / runs**0.5,
        f"{size} B: written to the disk, % of the bytes": 100 * sum(written) / (runs * count * size),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of fmq and the fairmq-* programs, in a release build")
    parser.add_argument("--folder", type=Path, default=Path("/var/tmp"), help="where to write")
    parser.add_argument("--gigabytes", type=float, default=10, help="how much each row writes")
    parser.add_argument("--sizes", type=int, nargs="+", default=[64, 1024, 65536, MB], help="of the messages")
    parser.add_argument("--transport", default="shmem")
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--runs", type=int, default=24, help="of each kind in a repetition, for an unused swap")
    parser.add_argument("--seconds", type=float, default=0.25, help="of each such run")
    parser.add_argument("--properties", nargs="+", default=[], help="for both ends of those runs, such as sequence=on")
    parser.add_argument("--only", choices=["disk", "unused"])
    arguments = parser.parse_args()
    both_ends = "".join(f",{it}" for it in arguments.properties)
    results = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="fmq-bench-", dir=arguments.folder) as folder:
        bench = Bench(arguments.programs.absolute(), Path(folder), arguments.transport)
        for _ in range(arguments.repetitions):
            figures: Figures = {}
            if arguments.only != "unused":
                figures |= measure_disk_rows(bench, int(arguments.gigabytes * 1e9), arguments.sizes)
            if arguments.only != "disk":
                for size in arguments.sizes:
                    figures |= measure_unused_swap(bench, size, arguments.runs, arguments.seconds, both_ends)
            for name, value in figures.items():
                results[name].append(value)
    print("| Figure | Median | Range |\n|---|---|---|")
    for name, values in results.items():
        print(f"| {name} | {statistics.median(values):.4g} | {min(values):.4g} to {max(values):.4g} |")


if __name__ == "__main__":
    try:
        main()
    except subprocess.SubprocessError as error:
        raise SystemExit(error) from None
