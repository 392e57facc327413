"""A device that stands in for a 12-bit ADC behind a cobalt-60 source. It writes frames straight into shared memory.

digitizer.py --transport shmem --rate 200 --channel-config name=adc,type=push,method=bind,address=ipc://@adc
"""

import sys

import numpy as np
from numpy.typing import NDArray

import fmq

HIGHEST_VALUE = 4095
# The share of the samples, the position and the width of the pedestal and of the two lines. The rest is continuum.
PEAKS = [(0.30, 200, 12), (0.08, 2546, 42), (0.07, 2865, 45)]


class Digitizer(fmq.Device):
    def __init__(self) -> None:
        self.add_option("samples", int, 20_000, "ADC values in each frame.")
        self.add_option("frames", int, 0, "Stop after this many frames, or never if 0.")
        self.expect_channel("adc")

    def init_task(self) -> None:
        self.output = self.channel("adc")
        self.random = np.random.default_rng(seed=1)

    def conditional_run(self) -> bool:
        frame = self.output.transport.message(self.config["samples"] * 2)
        # The view ends with the call, so the send makes no copy.
        self.read_out(np.frombuffer(frame, np.uint16))
        self.output.send(frame)
        return bool(self.output.counters.messages_sent != self.config["frames"])

    def read_out(self, samples: NDArray[np.uint16]) -> None:
        values = 200 + self.random.exponential(700, len(samples))
        start = 0
        for share, position, width in PEAKS:
            count = int(share * len(samples))
            values[start : start + count] = self.random.normal(position, width, count)
            start += count
        samples[:] = values.clip(0, HIGHEST_VALUE)


if __name__ == "__main__":
    sys.exit(Digitizer().main())
