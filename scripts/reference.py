#!/usr/bin/env python3
"""Prints docs/c-reference.md: the texts and declarations of fmq.h, by the file of src/capi that defines each."""

import re
import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[1]
WIDTH = 120

# The title, the files of src/capi, and the page that explains it.
TOPICS = [
    ("Results and errors", "result ffi", "c-guide.md#errors"),
    ("Transports", "transport", "c-guide.md#transports"),
    ("Channels", "channel", "c-guide.md#channels"),
    ("Messages", "message", "c-guide.md#messages"),
    ("Multipart messages and batches", "batch", "c-guide.md#multipart-messages"),
    ("Regions", "region", "c-guide.md#regions"),
    ("Pollers", "poller", "c-guide.md#polling-and-event-loops"),
    ("Devices", "device", "devices.md"),
    ("A device as a program", "program options", "configuration.md#the-command-line"),
    ("States", "machine", "devices.md#states-and-stages"),
    ("Controllers", "control", "devices.md#a-controller-of-your-own"),
    ("Configuration", "config property", "configuration.md#properties"),
    ("The log", "log", "configuration.md#the-log"),
    ("Destinations, positions and notices", "stream", "streams.md"),
    ("Recordings", "recording", "streams.md#reading-a-recording"),
    ("Sessions", "session", "shmem.md#sessions"),
    ("Built-in devices", "builtin", "programs.md"),
    ("For language bindings", "network thread", "architecture.md"),
]

INTRODUCTION = """\
<!-- Generated from include/fmq.h by `make header`. Do not edit. -->
# Reference of fmq.h

Each type, constant and function of [`fmq.h`](../include/fmq.h). [The C guide](c-guide.md) shows how they fit together.
"Threads: the channel's" means the one thread that uses that handle at the time."""


class Item(NamedTuple):
    name: str
    comment: str
    code: str

    @property
    def is_constant(self) -> bool:
        return self.name.isupper()


def read_items(header: str) -> list[Item]:
    items = []
    for paragraph in header.split("\n\n"):
        comment, code = re.split(r"^(?!//)", paragraph + "\n", maxsplit=1, flags=re.MULTILINE)
        if found := re.search(r"^#define (FMQ_\w+) |\(\*(fmq_\w+)\)|(fmq_\w+)\(|(fmq_\w+);$", code):
            items.append(Item(next(filter(None, found.groups())), comment, code.strip()))
    return items


def prose(comment: str) -> str:
    return re.sub(r"(?m)^// ?", "", comment).strip()


def declaration(code: str) -> str:
    """Without the tags that the typedefs make needless."""
    if "{" in code or "(" not in code:
        return code
    line = re.sub(r"\b(struct|enum) ", "", " ".join(code.split()))
    glued = re.sub(r"(?<!,) ", "\0", line)
    return textwrap.fill(glued, WIDTH, subsequent_indent="    ", break_long_words=False).replace("\0", " ")


def describe(item: Item, names: set[str]) -> str:
    def link(found: re.Match[str]) -> str:
        return f"[{found[0]}](#{found[1]})" if found[1] in names else found[0]

    text = re.sub(r"`(fmq_\w+)`", link, prose(item.comment))
    return f"### {item.name}\n\n```c\n{declaration(item.code)}\n```\n\n{text}"


def describe_topic(title: str, page: str, items: list[Item], names: set[str]) -> str:
    index = ",\n".join(f"[{it.name}](#{it.name})" for it in items if not it.is_constant)
    parts = [f"## {title}", f"Explained in [{page.split('#')[0]}]({page}).", index]
    constants = [it for it in items if it.is_constant]
    for _, family in groupby(constants, lambda it: it.name.split("_")[1]):
        parts.append("```c\n" + "".join(f"{it.comment}{it.code}\n" for it in family) + "```")
    return "\n\n".join(parts + [describe(it, names) for it in items if not it.is_constant])


def main() -> None:
    header = (PROJECT / "include/fmq.h").read_text()
    left = read_items(header)
    names = {it.name for it in left}
    topics = []
    for title, files, page in TOPICS:
        items = []
        for file in files.split():
            source = (PROJECT / f"src/capi/{file}.rs").read_text()
            defined = re.findall(r'pub (?:[\w" ]*fn|const|type|struct|enum) (\w+)', source)
            items += [it for it in left if it.name in defined]
        left = [it for it in left if it not in items]
        topics.append(describe_topic(title, page, items, names))
    if left:
        sys.exit(f"{left[0].name} has no topic: add its file to TOPICS in scripts/reference.py")
    rules = prose(header[header.index("// Rules for") : header.index("#ifndef")]).replace(":\n", ":\n\n", 1)
    contents = [f"- [{title}](#{title.lower().replace(',', '').replace(' ', '-')})" for title, *_ in TOPICS]
    print(INTRODUCTION, rules, "Topics:", "\n".join(contents), *topics, sep="\n\n")


if __name__ == "__main__":
    main()
