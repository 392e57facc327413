"""Distribution trees of relays, between the unchanged sampler and sink of the first example."""

import re
from typing import Any

import pytest

from fmq_testing import BUILD, Process, Programs, eventually

EXAMPLE = BUILD / "examples-c/1-1"
ENDLESS = 10**9
# A subscriber that waits for what will never come then fails its test.
PATIENT = "replayFrom=start,gapTimeoutMs=1000000"


class Tree:
    """Its nodes go by name, and a relay publishes at ipc://NAME unless `scheme` says otherwise."""

    def __init__(self, programs: Programs, transport: str, scheme: str = "ipc://") -> None:
        self.programs, self.transport, self.scheme = programs, transport, scheme

    def start(self, name: str, command: list[str], *channels: str) -> Process:
        flags = f"--id {name.replace('/', '-')} --transport {self.transport} --shm-segment-size 20000000"
        device = self.programs.start(*command, *flags.split(), "--control", "static", "--channel-config", *channels)
        device.expect("RUNNING")
        return device

    def under(self, parents: str) -> str:
        return "method=connect,parent=first,address=" + ",".join(self.scheme + it for it in parents.split())

    def relay(self, name: str, parents: str = "", flags: str = "", inlet: str = "in", properties: str = "") -> Process:
        above = (
            f"type=sub,{properties}{self.under(parents)}" if parents else f"type=pull,method=bind,address=ipc://{inlet}"
        )
        # No test may depend on marks, which are rare.
        below = f"name=data-out,type=pub,method=bind,address={self.scheme}{name},heartbeatMs=0"
        flags += "" if "--leave-timeout" in flags else " --leave-timeout 1"
        return self.start(name, ["fmq", "relay", *flags.split()], f"name=data-in,{above}", below)

    def sink(self, name: str, parents: str, properties: str = "replayFrom=start") -> Process:
        channel = f"name=data,type=sub,{properties},{self.under(parents)}"
        return self.start(name, [f"{EXAMPLE}/sink", "--count", "0"], channel)

    def sampler(self, parents: str = "", count: int = ENDLESS, name: str = "sampler", rate: int = 200) -> Process:
        way = self.under(parents) if parents else "method=connect,address=ipc://in"
        command = [f"{EXAMPLE}/sampler", "--rate", str(rate), "--count", str(count)]
        return self.start(name, command, f"name=data,type=push,{way}")


@pytest.fixture
def tree(programs: Programs, transport: str) -> Tree:
    return Tree(programs, transport)


def numbers(output: str) -> list[int]:
    return [int(it) for it in re.findall(r"Hello (\d+)\n", output)]


def flows(*sinks: Process) -> None:
    """Each sink gets more than could have been on its way, and has had each message once."""
    for sink in sinks:
        goal = max(len(numbers(it.stdout)) for it in sinks) + 100
        eventually(lambda: len(numbers(sink.stdout)) > goal)  # noqa: B023
        got = numbers(sink.stdout)
        assert got == list(range(1, len(got) + 1))
        assert "ERROR" not in sink.output


def parent_of(device: Process, first: str) -> str:
    return [first, *re.findall(r"its parent is now \w+://(\S+),", device.output)][-1]


def channel_of(programs: Programs, device: str, name: str) -> dict[str, Any]:
    (found,) = (it for it in programs.run("fmq", "status", "--json").json()["devices"] if it["id"] == device)
    return next(dict(it) for it in found["channels"] if it["name"] == name)


def wait_for_level(programs: Programs, device: str, level: int) -> None:
    eventually(lambda: channel_of(programs, device, "data[0]")["figures"]["level"] == level)
