"""Reading what `fmq record` has written."""

import os
from datetime import UTC, datetime
from typing import NamedTuple, Self

from . import _fmq, _process
from ._fmq import Message
from ._stream import Position


class Record(NamedTuple):
    """A recorded message. From a channel that was not sequenced, its position is `(0, 0, record_index)`."""

    parts: list[Message]
    record_index: int
    time_ns: int
    position: Position

    @property
    def time(self) -> datetime:
        """When it was recorded."""
        return datetime.fromtimestamp(self.time_ns / 1e9, UTC)


class Recording:
    """The recording in a folder. Iterating gives a `Record` for each message, and with `follow` waits for more.

    Damage raises `DamagedError`, and iterating again goes on behind it.
    """

    def __init__(
        self, folder: str | os.PathLike[str], start: int | str | datetime | Position = "start", *, follow: bool = False
    ) -> None:
        self._log = _process.current.start()
        self._reader = _fmq.Recording(os.fsencode(folder))
        self._follows = follow
        self.seek(start)

    def seek(self, start: int | str | datetime | Position) -> None:
        """Goes to a message's number, a time or a position, or to any place that `fmq replay --from` takes."""
        self._reader.seek(start.astimezone().isoformat() if isinstance(start, datetime) else str(start))

    def read(self, timeout: float | None = None) -> Record:
        """The next message. At the end it waits for the recording to grow, or raises `TimeoutError`."""
        parts, index, time_ns, *position = self._reader.read(timeout)
        return Record(parts, index, time_ns, Position(*position))

    def close(self) -> None:
        """The messages that were read stay valid."""
        self._reader.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Record:
        try:
            return self.read(None if self._follows else 0)
        except TimeoutError:
            self._log.flush()
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
