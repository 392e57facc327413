#!/usr/bin/env python3
"""Times a tree of three levels of relays over loopback TCP, kills relays under load, and times a flat pub socket.

Each subscriber checks that it gets each message once. Run it in namespaces of its own, as `make tree` does.
"""

import argparse
import json
import queue
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path

FIRST_PORT = 21000
MIDDLES = 4
PER_PROCESS = 500
# The first one also pays for the memory of all queues.
FLOODS = 3
# In a second, unless a rate is given.
DELIVERIES = 40_000
# Seconds for any one step.
PATIENCE = 120
Report = dict[str, int]


def address(node: int) -> str:
    """The port above is the relay's service."""
    return f"tcp://127.0.0.1:{FIRST_PORT + 2 * node}"


def connections(node: int) -> int:
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(row[1].endswith(f":{FIRST_PORT + 2 * node:04X}") and row[3] == "01" for row in rows)


def ticks() -> tuple[int, int]:
    """For which the host's cores have been busy, and in all."""
    counts = [int(it) for it in Path("/proc/stat").read_text().split()[1:9]]
    return sum(counts) - sum(counts[3:5]), sum(counts)


class Program:
    """Its reports are lines of JSON, and the rest is its log."""

    def __init__(self, stack: ExitStack, *command: object) -> None:
        words = [str(word) for word in command]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.reports: queue.Queue[Report | None] = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()
        stack.callback(self.end)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()

    def read(self) -> None:
        for line in self.process.stdout or []:
            if line.startswith("{"):
                self.reports.put(json.loads(line))
            elif "ERROR" in line:
                print(line, end="")
        self.reports.put(None)

    def report(self) -> Report:
        report = self.reports.get(timeout=PATIENCE)
        if report is None:
            raise SystemExit(f"{self.process.args!r} has failed")
        return report

    def resident_kib(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * resource.getpagesize() // 1024


class Audience:
    """A publisher, and all that subscribe to it."""

    def __init__(self, publisher: Program, farms: list[Program], rate: float) -> None:
        self.publisher, self.farms, self.pause_us, self.phase = publisher, farms, int(1e6 / rate), 0
        deadline = time.monotonic() + PATIENCE
        while any(farm.reports.empty() for farm in farms) and time.monotonic() < deadline:
            self.order(1, 0)
            time.sleep(1 / rate)
        self.moves = sum(it["moves"] for it in self.reports())

    def order(self, count: int, pause_us: int) -> None:
        print(self.phase, count, pause_us, file=self.publisher.process.stdin)
        self.publisher.report()

    def send(self, count: int, is_paced: bool = True) -> None:
        self.phase += 1
        self.order(count, self.pause_us if is_paced else 0)

    def reports(self) -> list[Report]:
        return [farm.report() for farm in self.farms]

    def outage(self, count: int, strike: Callable[[], None]) -> str:
        """One message is on its way to all at the strike, and the next follows at once."""
        self.send(count)
        struck_ns = time.monotonic_ns()
        strike()
        self.send(count)
        before, after = self.reports(), self.reports()
        resumed = (max(it["first_ns"] for it in after) - struck_ns) / 1e6
        slowest = max(it["slowest_ns"] for it in before + after) / 1e6
        earlier, self.moves = self.moves, sum(it["moves"] for it in after)
        moved = f"{self.moves - earlier} subscribers moved"
        return f"all had the next message after {resumed:.0f} ms; the slowest delivery took {slowest:.0f} ms; {moved}"

    def flood(self, count: int, subscribers: int) -> float:
        """Deliveries a second."""
        start = time.monotonic_ns()
        self.send(count, is_paced=False)
        return count * subscribers / (max(it["end_ns"] for it in self.reports()) - start) * 1e9

    def floods(self, count: int, subscribers: int) -> None:
        rates = ", ".join(f"{self.flood(count, subscribers) / 1e6:.2f}" for _ in range(FLOODS))
        print(f"Million deliveries a second, in {FLOODS} floods of {count} messages: {rates}")


def latency(reports: list[Report]) -> str:
    medians = sorted(it["median_ns"] for it in reports)
    median, tail = medians[len(medians) // 2] / 1e6, max(it["p99_ns"] for it in reports) / 1e6
    pooling = f"; the median of {len(reports)} processes' medians, and the worst 99%" if len(reports) > 1 else ""
    return f"median {median:.2f} ms, 99% {tail:.2f} ms ({sum(it['samples'] for it in reports):,} samples{pooling})"


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.fmq, self.ends = options.build / "bin/fmq", options.build / "ctest/streams/bench-tree"
        self.subscribers, self.flood, self.spreads = options.subscribers, options.flood, options.spread
        self.kills, self.signal = options.kills, signal.SIGSTOP if options.hang else signal.SIGKILL
        # One host plays them all, so the pace goes by their number.
        self.rate = options.rate or min(100, DELIVERIES / self.subscribers)
        self.paced = max(3, round(self.rate * options.seconds))
        self.timed = max(self.paced, options.samples)
        processes = -(-self.subscribers // PER_PROCESS)
        self.shares = [len(range(at, self.subscribers, processes)) for at in range(processes)]

    def relay(self, stack: ExitStack, node: int, above: str) -> Program:
        below = f"name=data-out,type=pub,method=bind,address={address(node)},rateLogging=0"
        flags = f"relay --id relay{node} --transport zeromq --control static --channel-config {below}"
        return Program(stack, self.fmq, *flags.split(), f"name=data-in,rateLogging=0,{above}")

    def farm(self, stack: ExitStack, count: int, lists: list[str]) -> Program:
        return Program(stack, self.ends, "subscribe", count, " ".join(lists), "parent=first")

    def tree(self, stack: ExitStack) -> None:
        middles = range(1, 1 + MIDDLES)
        edges = range(middles.stop, middles.stop + max(2 * MIDDLES, len(self.shares)))
        inlet, child = address(edges.stop), "type=sub,method=connect,parent=first,address="

        def parents(level: range, at: int, step: int = 1) -> str:
            return f"{address(level[at % len(level)])},{address(level[(at + step) % len(level)])}"

        def lists(farm: int) -> list[str]:
            step = 1 + farm % (len(edges) - 1) if self.spreads else 1
            return [parents(edges, at, step) for at in range(len(edges))]

        inputs = [f"type=pull,method=bind,address={inlet}", *(child + address(0) for _ in middles)]
        inputs += [child + parents(middles, at) for at in range(len(edges))]
        relays = [self.relay(stack, node, above) for node, above in enumerate(inputs)]
        publisher = Program(stack, self.ends, "publish", "push", inlet)
        probes = [self.farm(stack, 1, [address(node)]) for node in (0, middles[-1], edges[-1])]
        while any(probe.reports.empty() for probe in probes):
            print(0, 1, 0, file=publisher.process.stdin)
            publisher.report()
            time.sleep(0.1)
        farms = [self.farm(stack, share, lists(at)) for at, share in enumerate(self.shares)]
        audience = Audience(publisher, probes + farms, self.rate)

        print(
            f"1 root, {len(middles)} + {len(edges)} relays, {self.subscribers:,} subscribers in {len(farms)} processes"
        )
        load = f"{self.rate:g} messages of 64 B a second, or {self.rate * self.subscribers:,.0f} deliveries"
        print(f"Load, also during the kills: {load}")
        print(f"The root sends to {connections(0)} connections: its children, and the probe of its level")
        print(f"Memory of a subscriber: {sum(farm.resident_kib() for farm in farms) / self.subscribers:.0f} KiB")
        start = ticks()
        audience.send(self.timed)
        reports = audience.reports()
        busy, total = (now - then for now, then in zip(ticks(), start, strict=True))
        print(f"That takes {busy / total:.0%} of the host's cores")
        for level, report in enumerate(reports[: len(probes)], 1):
            print(f"Latency of a probe under level {level}: {latency([report])}")
        print(f"Latency of all subscribers: {latency(reports[len(probes) :])}")
        print(f"No relay is struck: {audience.outage(self.paced, lambda: None)}")
        # The probes have no second parent. No relay of level 3 is struck after it has gained another's subscribers.
        for level, victims in (2, middles[:-1]), (3, edges[:-1:2]):
            for node in islice(cycle(victims), self.kills):
                children = connections(node)
                outage = audience.outage(self.paced, partial(relays[node].process.send_signal, self.signal))
                print(f"{self.signal.name} for a relay of level {level} with {children} children: {outage}")
                relays[node].end()
                relays[node] = self.relay(stack, node, inputs[node])
        if self.flood:
            audience.floods(self.flood, self.subscribers)

    def flat(self, stack: ExitStack, sequence: str) -> None:
        publisher = Program(stack, self.ends, "publish", "pub", address(0), "sndBufSize=0", sequence)
        farms = [Program(stack, self.ends, "subscribe", share, address(0), sequence) for share in self.shares]
        audience = Audience(publisher, farms, self.rate)
        audience.send(self.timed)
        print(f"A flat pub socket, with {sequence}")
        print(f"Latency of all subscribers: {latency(audience.reports())}")
        audience.floods(self.flood, self.subscribers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder with fmq and bench-tree")
    parser.add_argument("--subscribers", type=int, default=10_000)
    parser.add_argument("--rate", type=float, help=f"messages a second; by default {DELIVERIES:,} deliveries")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each paced phase")
    parser.add_argument("--samples", type=int, default=120, help="the fewest messages whose latency is timed")
    parser.add_argument("--flood", type=int, default=300, help="messages in each flood; 0 for no flood or flat pub")
    parser.add_argument("--kills", type=int, default=5, help="on each lower level; the relay then starts again")
    parser.add_argument("--hang", action="store_true", help="stop the relays instead of killing them")
    parser.add_argument("--spread", action="store_true", help="second parents differ, as `fan-out` chooses them")
    bench = Bench(parser.parse_args())
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        bench.tree(stack)
    print("Each subscriber of the tree got each message once")
    for sequence in ("sequence=off", "sequence=on") if bench.flood else ():
        with ExitStack() as stack:
            bench.flat(stack, sequence)


if __name__ == "__main__":
    main()
