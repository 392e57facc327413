"""What the tests share."""

import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import pytest

import fmq

MIB = 1 << 20
# Seconds. Only a test that fails waits this long.
LONG = 20

only_shmem = pytest.mark.parametrize("kind", ["shmem"])
only_zeromq = pytest.mark.parametrize("kind", ["zeromq"])


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + LONG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Link(NamedTuple):
    transport: fmq.Transport
    out: fmq.Channel
    inp: fmq.Channel

    @classmethod
    def open(cls, transport: fmq.Transport, address: str, sender: str = "push", receiver: str = "pull") -> Self:
        out, inp = transport.channel(sender, bind=address), transport.channel(receiver, connect=address)
        eventually(lambda: fmq.Event.OUTPUT in out.events and inp.peer_count)
        return cls(transport, out, inp)

    def next_bytes(self) -> bytes:
        return bytes(self.inp.receive(LONG))


class Script(ExitStack):
    """Runs Python code in a process of its own, with `fmq`, `sys` and some constants already there."""

    def __init__(self, folder: Path, **constants: str) -> None:
        super().__init__()
        self._folder = folder
        self._preamble = "import fmq, sys\n" + "".join(f"{name} = {value!r}\n" for name, value in constants.items())

    def start(self, code: str, *arguments: str) -> subprocess.Popen[str]:
        file = Path(tempfile.mkdtemp(dir=self._folder), "script.py")
        file.write_text(self._preamble + textwrap.dedent(code))
        command, pipe = [sys.executable, "-u", str(file), *arguments], subprocess.PIPE
        process = self.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
        self.callback(process.kill)
        return process

    def run(self, code: str, *arguments: str, status: int = 0) -> tuple[str, str]:
        return finish(self.start(code, *arguments), status)


def finish(process: subprocess.Popen[str], status: int = 0) -> tuple[str, str]:
    """Returns the rest of its output, and its errors."""
    output, errors = process.communicate(timeout=LONG)
    assert process.returncode == status, output + errors
    return output, errors


def read_until(process: subprocess.Popen[str], text: str) -> None:
    assert process.stdout
    assert any(text in line for line in process.stdout), finish(process)
