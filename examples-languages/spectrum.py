#!/usr/bin/env python3
"""Counts the first 100 heights that come on the channel "input", and draws their spectrum."""

import sys
from collections import Counter

import fmq

EVENTS = 100


class Spectrum(fmq.Device):
    def __init__(self) -> None:
        self.heights: Counter[int] = Counter()
        self.on_data("input", self.count)

    def count(self, message: fmq.Message, index: int) -> bool:
        self.heights.update(memoryview(message).cast("h"))
        return self.heights.total() < EVENTS

    def post_run(self) -> None:
        for height, events in sorted(self.heights.items()):
            print(f"{height:3} {'#' * events}")


if __name__ == "__main__":
    sys.exit(Spectrum().main())
