"""Reads the Markdown pages, and runs what they show."""

import re
import shlex
import textwrap
from typing import NamedTuple

from fmq_testing import PROJECT, Process, Programs

PAGES = {
    str(path.relative_to(PROJECT)): path.read_text()
    for pattern in ("*.md", "docs/*.md", "benches/*.md", "examples-*/*.md")
    for path in sorted(PROJECT.glob(pattern))
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
# The pages' hosts and folders, and what stands in for them.
STAND_INS = {r"tcp://(daq|tape):": "tcp://127.0.0.1:", r"(?<=[ =\"])/data/": "./"}


class Block(NamedTuple):
    page: str
    # Empty for output, and for commands that are only indented.
    language: str
    text: str


BLOCKS = [Block(page, *found) for page, text in PAGES.items() for found in FENCED.findall(text)] + [
    Block(page, "", textwrap.dedent(found))
    for page, text in PAGES.items()
    for found in INDENTED.findall(FENCED.sub("", text))
]
TAKEN: set[Block] = set()


def take(page: str, words: str) -> str:
    """The one block of a page that has these words. Call it on import, so that the block counts as tested."""
    (block,) = [it for it in BLOCKS if it.page == page and words in it.text]
    TAKEN.add(block)
    text = block.text
    for pattern, stand_in in STAND_INS.items():
        text = re.sub(pattern, stand_in, text)
    return text


def commands(text: str) -> list[list[str]]:
    lines = text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line.removeprefix("$ "), comments=True))]


def start_each(programs: Programs, text: str) -> list[Process]:
    """As if each command had a terminal of its own."""
    return [programs.start(*words) for words in commands(text)]


def await_traffic(device: Process) -> None:
    device.expect(r"data\[0\]: in: [1-9]")
