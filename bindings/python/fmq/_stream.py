"""Where a message stands in its stream, and what a channel tells of its peers and gaps."""

from typing import NamedTuple

from ._constants import NoticeKind


class Position(NamedTuple):
    """Names one message for good. A publisher's restart begins a new epoch, whose numbers count from 0."""

    stream: int
    epoch: int
    number: int

    def __str__(self) -> str:
        """As `replayFrom` takes it."""
        return f"{self.stream:016x}:{self.epoch}:{self.number}"


class Notice(NamedTuple):
    """From `Channel.next_notice`. `lost` counts the messages of a gap, or the notices of an overflow."""

    kind: NoticeKind
    peer: int
    position: Position
    lost: int
