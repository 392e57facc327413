"""An online monitor: histograms ADC values where they lie in shared memory, and redraws a picture as they come.

monitor.py --transport shmem --picture adc.png --channel-config name=adc,type=pull,method=connect,address=ipc://@adc
"""

import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fmq

VALUES = 4096
VALUES_PER_BIN = 8


class Monitor(fmq.Device):
    def __init__(self) -> None:
        self.add_option("picture", str, "adc.png", "The file to draw in.")
        self.add_option("refresh", float, 2, "Seconds between pictures.")
        self.add_option("frames", int, 0, "Stop after this many frames, or never if 0.")
        self.on_data("adc", self.add_frame)

    def pre_run(self) -> None:
        self.counts = np.zeros(VALUES, np.int64)
        self.frames = 0
        self.drawn_at = time.monotonic()

    def add_frame(self, message: fmq.Message, index: int) -> bool:
        samples = np.frombuffer(message, np.uint16)
        self.counts += np.bincount(samples.clip(max=VALUES - 1), minlength=VALUES)
        self.frames += 1
        if time.monotonic() - self.drawn_at >= self.config["refresh"]:
            self.draw()
        return bool(self.frames != self.config["frames"])

    def post_run(self) -> None:
        self.draw()
        self.log.info("%d samples, with the pedestal at %d", self.counts.sum(), self.counts.argmax())

    def draw(self) -> None:
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        bins = self.counts.reshape(-1, VALUES_PER_BIN).sum(axis=1)
        axes.stairs(bins, range(0, VALUES + 1, VALUES_PER_BIN), fill=True)
        axes.set(xlim=(0, VALUES), ylim=(1, 2 * max(bins.max(), 5)), yscale="log")
        axes.set(xlabel=f"ADC value (overflows count as {VALUES - 1})", ylabel=f"Samples in {VALUES_PER_BIN} values")
        axes.set_title(f"ADC spectrum: {self.counts.sum():,} samples in {self.frames:,} frames")
        # A viewer that reloads the file never sees half of it.
        picture = Path(self.config["picture"])
        draft = picture.with_stem(f".{picture.stem}")
        figure.savefig(draft)
        draft.replace(picture)
        self.drawn_at = time.monotonic()


if __name__ == "__main__":
    sys.exit(Monitor().main())
