"""The names in fmq.h."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
PROJECT = PACKAGE.parents[1]
HEADER = re.sub(r"//.*", "", (PROJECT / "include/fmq.h").read_text())

FUNCTIONS = set(re.findall(r"^(?!typedef)\w[\w *]*?(fmq_\w+)\(", HEADER, re.MULTILINE))
CONSTANTS = {name: int(value) for name, value in re.findall(r"(FMQ_\w+) (?:= )?(-?\d+)", HEADER)}
