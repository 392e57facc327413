"""Channels, and waiting on several."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from . import _fmq, _process
from ._constants import Counter, Event, NoticeKind
from ._stream import Notice, Position

if TYPE_CHECKING:
    from ._asyncio import Watcher
    from ._transport import Transport

# By their values. Calling `Event` takes longer than a transfer.
_EVENTS = tuple(map(Event, range((Event.INPUT | Event.OUTPUT) + 1)))


class Counters(NamedTuple):
    """The totals of a channel. A multipart message counts once."""

    messages_sent: int
    bytes_sent: int
    messages_received: int
    bytes_received: int


class Channel(_fmq.Channel, _process.Closing):
    """One socket, from `Transport.channel` or `Device.channel`. One thread at a time may use it.

    A `timeout` is in seconds, and 0 does not wait. `None` stands for `sndTimeoutMs` or `rcvTimeoutMs`, which by default
    set no limit.
    """

    if TYPE_CHECKING:

        @property
        def transport(self) -> Transport: ...

    @property
    def address(self) -> str:
        """The endpoints as they were really bound and connected, with commas between them."""
        return self.get("address")

    @property
    def events(self) -> Event:
        """What would succeed now without waiting."""
        return _EVENTS[self._events()]

    @property
    def counters(self) -> Counters:
        """What was sent and received so far. Any thread may read it."""
        return Counters(*map(self._counter, Counter))

    def next_notice(self, timeout: float | None = None) -> Notice:
        """The oldest notice of a peer, a gap or a replay, on any thread. `None` waits without limit."""
        kind, peer, position, lost = self._next_notice(timeout)
        return Notice(NoticeKind(kind), peer, Position(*position), lost)

    async def send_async(self, data: _fmq.Sendable) -> None:
        """Like `send`, for asyncio. If it is cancelled, nothing was sent."""
        await self._watcher.transfer(self, Event.OUTPUT, lambda: self.send(data, 0))

    async def receive_async(self) -> _fmq.Message:
        """Like `receive`, for asyncio. If it is cancelled, nothing was received."""
        return await self._watcher.transfer(self, Event.INPUT, lambda: self.receive(0))

    async def receive_parts_async(self) -> list[_fmq.Message]:
        """Like `receive_parts`, for asyncio. If it is cancelled, nothing was received."""
        return await self._watcher.transfer(self, Event.INPUT, lambda: self.receive_parts(0))

    def close(self) -> None:
        """Closes the channel, and ends any other thread's wait on it. It may wait for queued messages to leave."""
        try:
            self._close()
        finally:
            _process.current.flush_log()

    @cached_property
    def _watcher(self) -> Watcher:
        # Importing asyncio takes longer than all the rest.
        from ._asyncio import Watcher

        return Watcher()


class Poller:
    """Waits on several channels, of any mix of transports. It starts by watching `inputs` for `Event.INPUT`."""

    def __init__(self, inputs: Iterable[Channel] = ()) -> None:
        self._interests = dict.fromkeys(inputs, Event.INPUT)
        self._core: _fmq.Poller[Channel] | None = None

    def add(self, channel: Channel, events: Event = Event.INPUT) -> None:
        """Watches a channel for these events, in place of any earlier ones."""
        self._interests[channel] = events
        self._core = None

    def remove(self, channel: Channel) -> None:
        """Stops watching a channel. Waiting fails while a closed one is watched."""
        del self._interests[channel]
        self._core = None

    def wait(self, timeout: float | None = None) -> dict[Channel, Event]:
        """Returns the channels that are ready, with their events. After `timeout` seconds it raises `TimeoutError`."""
        self._core = core = self._core or _fmq.Poller(list(self._interests.items()))
        return {channel: _EVENTS[events] for channel, events in core.wait(timeout)}
