"""The source and the sinks of calls.py, in Python. They number and count as job.c does."""

import itertools
import json
import os
import struct
import sys
import time

import fmq

ROLE, SIZE, _, PARTS, STREAMS, _, _, REPLIES, GAPS, MILLISECONDS = map(int, os.environ["JOB"].split())
SOURCE, ON_DATA, POLLER = range(3)
LABEL = struct.Struct("QQ")
WARM_UP_S = 0.1


class Source(fmq.Device):
    def init_task(self) -> None:
        self.outputs, self.allocate = self.channels["data"], self.transport().message
        self.labels = ((stream, number) for number in itertools.count() for stream in range(STREAMS))

    def conditional_run(self) -> None:
        stream, number = next(self.labels)
        output = self.outputs[stream]
        last = self.allocate(SIZE)
        LABEL.pack_into(last, 0, stream, number)
        output.send(last if PARTS == 1 else [*map(self.allocate, [SIZE] * (PARTS - 1)), last])
        if REPLIES:
            output.receive()


class Sink(fmq.Device):
    def init_task(self) -> None:
        self.inputs = self.channels["data"]
        self.expected = [0] * (STREAMS + len(self.inputs))
        self.count = self.next_reading = self.count_at_start = 0
        self.start: float | None = None
        if ROLE == ON_DATA and PARTS == 1:
            self.on_data("data", self.take)
        elif ROLE == ON_DATA:
            self.on_parts("data", lambda parts, index: self.take(parts[PARTS - 1], index))

    def take(self, last: fmq.Message, index: int) -> bool:
        stream, number = LABEL.unpack_from(last)
        due = self.expected[stream + index]
        if (number < due if GAPS else number != due) or len(last) != SIZE:
            raise ValueError("a message is missing, repeated, out of order or not as it was sent")
        self.expected[stream + index] = number + 1
        if REPLIES:
            self.inputs[index].send(last)
        self.count += 1
        return self.count < self.next_reading or self.read_clock()

    def read_clock(self) -> bool:
        now, self.next_reading = time.perf_counter(), self.count + self.count // 64
        if self.start is None:
            self.start = now if sum(map(bool, self.expected)) >= STREAMS else None
        elif not self.count_at_start and now - self.start >= WARM_UP_S:
            self.count_at_start, self.start = self.count, now
        elif self.count_at_start and now - self.start >= MILLISECONDS / 1e3:
            print(json.dumps({"rate": (self.count - self.count_at_start) / (now - self.start)}), flush=True)
            return False
        return True

    def run(self) -> None:
        poller, indices = fmq.Poller(self.inputs), {channel: index for index, channel in enumerate(self.inputs)}
        while True:
            for channel in poller.wait():
                if not self.take(channel.receive(), indices[channel]):
                    return


if __name__ == "__main__":
    sys.exit((Source if ROLE == SOURCE else Sink)().main())
