"""Draws docs/performance.svg from the first table of docs/performance.md: each row's advantage, and its target."""

import math
import re
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LABEL_WIDTH, ROW_HEIGHT, TOP = 860, 330, 20, 44
TICKS = (1, 3, 10, 30, 100, 300, 1000)
LEAST, MOST = 0.5, 1800
MET, SHORT = "#2a6fb0", "#d9822b"


class Bar(NamedTuple):
    label: str
    advantage: float
    target: float


def bars(page: str) -> list[Bar]:
    rows = re.findall(r"^\| (.+?) \|.*\| ([\d.]+)x \| ([\d.]+)x \|$", page.split("\n## ")[1], re.MULTILINE)
    return [Bar(label.replace("`", ""), float(advantage), float(target)) for label, advantage, target in rows]


def x_of(factor: float) -> int:
    return round(LABEL_WIDTH + (WIDTH - LABEL_WIDTH) * math.log(factor / LEAST) / math.log(MOST / LEAST))


def text(x: int, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def drawing(rows: list[Bar]) -> str:
    bottom = TOP + ROW_HEIGHT * len(rows)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 10}" fill="white"/>',
        text(LABEL_WIDTH, 16, "start", "Times as good as FairMQ 1.10, through C++. The black mark is the target."),
    ]
    for tick in TICKS:
        shapes += [f'<path d="M{x_of(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>']
        shapes += [text(x_of(tick), TOP - 8, "middle", f"{tick}x")]
    for index, (label, advantage, target) in enumerate(rows):
        y, colour = TOP + ROW_HEIGHT * index, MET if advantage >= target else SHORT
        shapes += [
            text(LABEL_WIDTH - 8, y + 12, "end", label),
            f'<path d="M{LABEL_WIDTH} {y + 8}H{x_of(advantage)}" stroke="{colour}" stroke-width="13"/>',
            f'<path d="M{x_of(target)} {y}v16" stroke="black" stroke-width="2"/>',
            text(x_of(max(advantage, target)) + 6, y + 12, "start", f"{advantage:g}x"),
        ]
    size = f'width="{WIDTH}" height="{bottom + 10}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    (DOCS / "performance.svg").write_text(drawing(bars(page)), encoding="utf-8")
