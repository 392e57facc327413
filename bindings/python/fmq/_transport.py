"""Transports, which own the channels and regions that they make."""

import difflib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Self

from . import _fmq, _process
from ._channel import Channel
from ._config import Config, Value
from ._delivery import Delivery, survive
from ._errors import ConfigError
from ._region import Block, Region, RegionEvent, region_events


def _as_flags(options: dict[str, Value]) -> Config:
    """The library ignores unknown keys, since a device hands it all its properties. Here one is a slip."""
    known = [name.replace("-", "_") for name in _fmq.option_names()]
    for name in options:
        if name.replace("-", "_") not in known:
            hint = "".join(f"; did you mean {meant!r}?" for meant in difflib.get_close_matches(name, known, n=1))
            raise ConfigError(f"unknown transport option {name!r}{hint}")
    return Config({name.replace("_", "-"): value for name, value in options.items()})


def _require_function(name: str, callback: object) -> None:
    if not callable(callback):
        raise TypeError(f"{name} must be a function, not {type(callback).__name__}")


class Transport(_fmq.Transport, _process.Closing):
    """Makes messages, regions and channels, of the kind "shmem" or "zeromq". Any thread may use it.

    The options are the flags of a device, with underscores: `session="run42"`, `shm_segment_size="64MiB"`.
    """

    _channels: _process.Group
    _regions: _process.Group
    _subscription: object = None
    _events: Delivery | None = None

    def __new__(cls, kind: str, **options: Value) -> Self:
        transport = cls._open(kind, _as_flags(options)._core)
        _process.current.transports.add(transport)
        return transport

    @classmethod
    def _open(cls, kind: str | None, source: _fmq.Config | _fmq.Device) -> Self:
        _process.current.start()
        transport = super().__new__(cls, kind, source)
        transport._channels, transport._regions = _process.Group(), _process.Group()
        return transport

    def channel(
        self,
        type: str,
        *,
        bind: str | Iterable[str] = (),
        connect: str | Iterable[str] = (),
        name: str | None = None,
        **properties: Value,
    ) -> Channel:
        """Opens a channel: push, pull, pub, sub, xpub, xsub, req, rep, dealer, router or pair.

        Its properties, such as `sndBufSize=100`, are set before it binds and connects. Errors and the log show `name`.
        """
        channel = Channel(self, type if name is None else name, type)
        with ExitStack() as on_failure:
            on_failure.callback(channel.close)
            for key, value in properties.items():
                channel.set(key, value)
            for attach, addresses in ((channel.bind, bind), (channel.connect, connect)):
                for address in [addresses] if isinstance(addresses, str) else addresses:
                    attach(address)
            on_failure.pop_all()
        self._channels.add(channel)
        return channel

    def region(
        self, size: int, on_acknowledged: Callable[[list[Block]], object] | None = None, **options: Value
    ) -> Region:
        """Creates a region of `size` bytes. `on_acknowledged` gets the blocks that are free again, on its own thread.

        The options are `id`, `lock`, `zero`, `path`, `linger` (ms), `userFlags`, `creationFlags` and
        `removeOnDestruction`.
        """
        if on_acknowledged is not None:
            _require_function("on_acknowledged", on_acknowledged)
        region = Region(self, size, on_acknowledged, Config(options))
        self._regions.add(region)
        return region

    def list_regions(self) -> list[RegionEvent]:
        """The segments and regions that exist now."""
        inbox = _fmq.Inbox()
        self._list_regions(inbox)
        return region_events(inbox.take())

    def subscribe_regions(self, callback: Callable[[RegionEvent], object]) -> None:
        """Reports each segment and region that exists, and then each change, on a thread of its own.

        It replaces any earlier subscription. Memory may be unmapped by the time that its destruction is reported.
        """

        def report(items: list[tuple[int, bool, int, int, int, int]]) -> None:
            for event in region_events(items):
                survive(callback, event)

        _require_function("callback", callback)
        self.unsubscribe_regions()
        inbox = _fmq.Inbox()
        self._subscription = self._subscribe_regions(inbox)
        self._events = Delivery("fmq-region-events", inbox, report)

    def unsubscribe_regions(self) -> None:
        """Ends the subscription, if there is one. No callback runs after this returns."""
        events, self._events, self._subscription = self._events, None, None
        if events:
            events.finish()

    def close(self) -> None:
        """Closes the channels, the regions and the transport. Messages and their views stay valid."""
        with ExitStack() as last_first:
            last_first.callback(_process.current.flush_log)
            last_first.callback(self._close)
            last_first.callback(self.unsubscribe_regions)
            last_first.callback(self._regions.close)
            self._channels.close()
