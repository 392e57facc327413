#!/usr/bin/env python3
"""Times sequenced channels beside plain ones, and a subscriber's replay beside the making of its recording."""

import argparse
import re
import subprocess
import tempfile
import uuid
from pathlib import Path

# Bytes, and how many messages of that size make a run.
SIZES = [(64, 20_000_000), (4096, 400_000), (1 << 20, 1600)]


class Bench:
    def __init__(self, programs: Path, transport: str, size: int, count: int, folder: str) -> None:
        self.programs, self.transport, self.size, self.count, self.folder = programs, transport, size, count, folder
        self.session = uuid.uuid4().hex

    def start(self, command: str, channel: str) -> "subprocess.Popen[str]":
        program, *flags = command.split()
        flags += ["--transport", self.transport, "--session", self.session, "--control", "static"]
        flags += ["--channel-config", f"name=data,rateLogging=0,{channel}"]
        return subprocess.Popen([self.programs / program, *flags], cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def rate(self, receiver: "subprocess.Popen[str]") -> float:
        """Messages a second, by the receiver's own clock."""
        log = receiver.communicate()[0]
        found = re.search(r"(?:Received|Recorded) (\d+) messages in ([\d.]+)ms", log)
        if not found or receiver.returncode or "ERROR" in log:
            raise SystemExit(log)
        return int(found[1]) / float(found[2]) * 1e3

    def stream(self, receiver: str, sequence: str, queue: int = 1000) -> float:
        sampler = f"fairmq-bsampler --id source --msg-size {self.size} --max-iterations {self.count - 1}"
        link = f"address=ipc://link,sequence={sequence},sndBufSize={queue},rcvBufSize={queue}"
        sender = self.start(sampler, f"type=push,method=bind,{link}")
        rate = self.rate(self.start(receiver, f"type=pull,method=connect,{link}"))
        sender.communicate()
        return rate

    def run(self) -> dict[str, float]:
        sink = f"fairmq-sink --id sink --max-iterations {self.count - 1}"
        record = "fmq record --id recorder --recording tape"
        rates = {"plain": self.stream(sink, "off"), "sequenced": self.stream(sink, "on")}
        # A recorder is at its best behind a short queue, whose pages it need not be the first to touch.
        rates["record"] = self.stream(f"{record} --max-messages {self.count}", "on", min(1000, (16 << 20) // self.size))
        server = self.start(f"{record} --serve ipc://served", "type=pull,method=connect,address=ipc://link")
        try:
            # The first reading warms the cache.
            for name, recording in [("folder", "tape"), ("folder", "tape"), ("served", "ipc://served")]:
                channel = f"type=sub,method=connect,address=ipc://live,recording={recording},replayFrom=start"
                rates[name] = self.rate(self.start(sink, channel))
        finally:
            server.terminate()
            server.communicate()
        return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of fmq and the fairmq-* programs")
    parser.add_argument("--folder", default=".", help="where to record, with 2 GB free")
    parser.add_argument("--rounds", type=int, default=3, help="the best of so many counts")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of messages")
    options = parser.parse_args()
    print(
        "| Messages a second | Plain | Sequenced | Recording | Replay, folder | Replay, served | Folder / recording |"
    )
    print("|---" * 7 + "|")
    for transport in ("shmem", "zeromq"):
        for size, count in SIZES:
            rounds = []
            for _ in range(options.rounds):
                with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                    scaled = max(2, int(count * options.scale))
                    rounds.append(Bench(options.programs.absolute(), transport, size, scaled, folder).run())
            best = {name: max(rates[name] for rates in rounds) for name in rounds[0]}
            cells = " | ".join(f"{rate:,.0f}" for rate in best.values())
            print(f"| {transport}, {size} B | {cells} | {best['folder'] / best['record']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
