"""Devices that are started by hand, and a client and a supervisor that speak the protocol of the remote control."""

import json
import os
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fmq_testing import BUILD, LONG, Process, Programs, Word, eventually

HERE = BUILD / "ctest/watch"
STAGE = HERE / "watch-stage"


def channel(name: str, kind: str, link: str, size: int = 20) -> str:
    """The receiving or serving end of a link binds."""
    method = "connect" if kind in ("push", "req", "sub") else "bind"
    address = link if "://" in link else f"ipc://@{link}"
    return f"name={name},type={kind},method={method},address={address},sndBufSize={size},rcvBufSize={size}"


def pull(link: str, name: str = "in") -> str:
    return channel(name, "pull", link)


def push(link: str, name: str = "out") -> str:
    return channel(name, "push", link)


def root() -> Path:
    return Path(os.environ["FMQ_RUNTIME_DIR"], f"fmq-{os.geteuid()}")


def handled(device: Process) -> int:
    """Waits for it to end well."""
    return int(re.findall(r"handled (\d+)", device.wait().output)[-1])


class Bench:
    def __init__(self, programs: Programs, transport: str = "shmem") -> None:
        self.programs = programs
        self.transport = transport
        self.env: dict[str, str] = {}

    def start(
        self, name: str, channels: Sequence[str], *words: Word, program: Sequence[Word] = (STAGE,), **options: Any
    ) -> Process:
        common = ["--id", name, "--transport", self.transport, "--channel-config", *channels]
        return self.programs.start(*program, *common, *words, env=self.env, **options)

    def fmq(self, *words: Word, status: int | None = 0) -> Process:
        return self.programs.run("fmq", *words, status=status)

    def status(self, *words: Word) -> Any:
        ended = self.fmq("status", "--json", "--interval", "0.2", *words, status=None)
        return ended.json() if ended.stdout else {"devices": [], "bottleneck": None}

    def devices(self, *words: Word) -> dict[str, Any]:
        return {device["id"]: device for device in self.status(*words)["devices"]}

    def until(self, condition: Callable[[dict[str, Any]], object], *words: Word) -> dict[str, Any]:
        def look() -> dict[str, Any] | None:
            devices = self.devices(*words)
            try:
                return devices if condition(devices) else None
            except (LookupError, StopIteration):
                return None  # A device or a channel is not there yet.

        return eventually(look)

    def until_running(self, count: int, *words: Word) -> dict[str, Any]:
        def is_linked(device: Any) -> bool:
            return device["state"] == "RUNNING" and all(it["peers"] for it in device["channels"])

        return self.until(lambda devices: sum(map(is_linked, devices.values())) == count, *words)

    def until_sent(self, name: str, count: int) -> None:
        """A source that is RUNNING may have yet to take its first turn."""
        self.until(lambda devices: sum(it["sent"]["messages"] for it in devices[name]["channels"]) >= count)

    def until_blocked(self, name: str) -> None:
        self.until(lambda devices: any(it["sent"]["is_waiting"] for it in devices[name]["channels"]))


class Client:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(LONG)
        self.socket = connection
        self._lines = connection.makefile("rb")
        self.states: list[str] = []

    @classmethod
    def of(cls, name: str) -> "Client":
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(eventually(lambda: list(root().glob(f"*/{name}.*.device")))[0]))
        return cls(connection)

    def read(self) -> Any:
        line = self._lines.readline()
        return json.loads(line) if line else None

    def read_until_closed(self) -> None:
        """Notices may still be on their way. A connection that stays open is a TimeoutError."""
        self._lines.read()

    def answer(self) -> Any:
        while "answer" not in (notice := self.read()):
            self.states += [notice["state"]] if "state" in notice else []
        return notice["answer"]["answer"]

    def ask(self, request: object) -> Any:
        self.socket.sendall(json.dumps({"number": 1, "request": request}).encode() + b"\n")
        return self.answer()

    def close(self) -> None:
        self._lines.close()
        self.socket.close()


class Supervisor:
    """Devices that the bench starts from now on connect to it."""

    def __init__(self, bench: Bench) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("supervisor")
        self._listener.listen()
        self._listener.settimeout(LONG)
        self.clients: dict[str, Client] = {}
        bench.env["FMQ_SUPERVISOR"] = str(Path("supervisor").absolute())

    def accept(self, count: int) -> None:
        for _ in range(count):
            client = Client(self._listener.accept()[0])
            hello = client.read()["hello"]
            assert hello["state"] == "IDLE"
            self.clients[hello["id"]] = client

    def tell(self, request: object) -> None:
        assert [client.ask(request) for client in self.clients.values()] == ["done"] * len(self.clients)

    def start(self, count: int) -> None:
        self.accept(count)
        self.tell({"reach": "READY"})
        for client in self.clients.values():
            eventually(lambda it=client: all(each["peers"] for each in it.ask("report")["report"]["channels"]))  # type: ignore[misc]
        self.tell({"reach": "RUNNING"})

    def die(self) -> None:
        self._listener.close()
        for client in self.clients.values():
            client.close()
