"""What the tests of swap and of recordings share."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numbering import ADDRESS, TAG, numbered

import fmq
from fmq_testing import LONG, Process, Programs, Word

# How often the kill tests kill, and the seed of their delays.
KILLS = int(os.environ.get("KILLS", "8"))
SEED = int(os.environ.get("SEED", "1"))


def tag_of(parts: list[fmq.Message]) -> tuple[int, int]:
    """The life and the number of a message, which must be intact."""
    life, number = TAG.unpack_from(parts[0])
    assert [bytes(part) for part in parts] == numbered(number, life)
    return life, number


def send(channel: fmq.Channel, numbers: range) -> None:
    for number in numbers:
        channel.send(numbered(number), LONG)


def send_until_blocked(channel: fmq.Channel, number: int, is_final: Any) -> int:
    """Returns the next number, once a send has timed out and `is_final()` holds."""
    while True:
        try:
            channel.send(numbered(number), 0.2)
            number += 1
        except TimeoutError:
            if is_final():
                return number


def receive(channel: fmq.Channel, count: int) -> list[int]:
    return [tag_of(channel.receive_parts(LONG))[1] for _ in range(count)]


def send_alike(channel: fmq.Channel, numbers: range) -> None:
    """Messages of one small size, which leave a journal in runs."""
    for number in numbers:
        channel.send(TAG.pack(0, number), LONG)


def receive_alike(channel: fmq.Channel, count: int) -> list[int]:
    return [TAG.unpack(channel.receive(LONG))[1] for _ in range(count)]


def segments(folder: str | Path) -> list[Path]:
    return sorted(Path(folder).rglob("*.fmqr"))


def bytes_in(folder: str | Path) -> int:
    total = 0
    for path in Path(folder).rglob("*.fmq?"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def device(programs: Programs, transport: str, command: str, channel: str, *flags: Word) -> Process:
    """Starts a device that is named after its program, with the channel `data`."""
    words = [*command.split(), "--id", command.split()[-1], "--transport", transport, "--control", "static"]
    return programs.start(*words, "--channel-config", f"name=data,address={ADDRESS},{channel}", *flags)


def inspect(programs: Programs, folder: Word, status: int = 0) -> Any:
    return programs.run("fmq", "inspect", "--verify", "--json", folder, status=status).json()


@contextlib.contextmanager
def small_disk(size: str) -> Iterator[Path]:
    """A file system that only this test sees."""
    folder = Path("disk").absolute()
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
