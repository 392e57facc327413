"""Producers, consumers and waypoints, started by hand on one host."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from fmq_testing import LONG, Process, Programs, Word, eventually, write

_numbers = itertools.count()


def texts(count: int, label: str = "order") -> list[str]:
    return [f"{label} {number}" for number in range(count)]


def script(messages: Iterable[str]) -> str:
    """A file for `waypoint-end --send`."""
    path = write(f"messages{next(_numbers)}", "")
    path.write_text("".join(f"{message}\n" for message in messages))
    return str(path)


def received(process: Process) -> list[tuple[str, str]]:
    """The id and the text of each message that a `waypoint-end` has printed."""
    return re.findall(r"\bgot (\S+) (.*)\n", process.stdout)


def bodies(*processes: Process) -> list[str]:
    return [body for process in processes for _, body in received(process)]


def await_all(expected: Iterable[str], *processes: Process, timeout: float = LONG) -> None:
    wanted = set(expected)
    eventually(lambda: wanted <= set(bodies(*processes)), timeout)


class Ends:
    """Waypoints bind their channels, at addresses that the test names with a word."""

    def __init__(self, programs: Programs, transport: str = "shmem") -> None:
        self.programs, self.transport = programs, transport
        self.input_sequence = "off"

    def device(self, *command: Word, channels: Iterable[str] = (), name: str = "", **options: Any) -> Process:
        flags = ["--id", name or f"device{next(_numbers)}", "--transport", self.transport, "--control", "static"]
        flags += [word for channel in channels for word in ("--channel-config", channel)]
        return self.programs.start(*command, *flags, **options)

    def producer(self, place: str, messages: Iterable[str], *flags: Word) -> Process:
        channel = f"name=data,type=push,method=connect,address=ipc://@{place},sequence={self.input_sequence}"
        return self.device("waypoint-end", "--send", script(messages), *flags, channels=[channel])

    def consumer(self, place: str, *flags: Word) -> Process:
        channel = f"name=data,type=pull,method=connect,address=ipc://@{place},sequence=ids"
        return self.device("waypoint-end", *flags, channels=[channel])

    def waypoint(self, source: str, destination: str, *flags: Word, **options: Any) -> Process:
        """Each side is one or more URLs, or places, with spaces between them."""
        channels = []
        for side, flag, channel in (
            (source, "--from", f"name=data-in,type=pull,sequence={self.input_sequence}"),
            (destination, "--to", "name=data-out,type=push,sequence=ids"),
        ):
            if "://" in side:
                flags += (flag, side)
            else:
                channels.append(f"{channel},method=bind," + ",".join(f"address=ipc://@{it}" for it in side.split()))
        return self.device("fmq", "waypoint", *flags, channels=channels, **options)

    def report(self, device: str) -> Any:
        """From `fmq status`, which gives a device only a second to answer."""

        def look() -> Any:
            status = self.programs.run("fmq", "status", "--json", "--interval", "0.01", status=None)
            devices = status.json()["devices"] if status.popen.returncode == 0 else []
            return next((it for it in devices if it["id"] == device and it["figures"]), None)

        return eventually(look)

    def figure(self, device: str, name: str) -> int:
        return int(self.report(device)["figures"][name])

    def await_figure(self, device: str, name: str, value: int) -> None:
        eventually(lambda: self.figure(device, name) == value, 2 * LONG)
