"""Regions, their acknowledgements and their events."""

from collections.abc import Callable
from typing import NamedTuple, Self

from . import _fmq, _process
from ._config import Config
from ._constants import RegionChange
from ._delivery import Delivery


class Block(NamedTuple):
    """A block as it was given to `Region.block`."""

    offset: int
    size: int
    hint: int


class RegionEvent(NamedTuple):
    """Tells of a region, or of a segment if `managed`. `address` is where it is mapped in this process."""

    change: RegionChange
    managed: bool
    id: int
    address: int
    size: int
    user_flags: int


def region_events(items: list[tuple[int, bool, int, int, int, int]]) -> list[RegionEvent]:
    return [RegionEvent(RegionChange(item[0]), *item[1:]) for item in items]


class Region(_fmq.Region, _process.Closing):
    """Memory that you manage, from `Transport.region`. It is a writable buffer, whose blocks are sent with no copy."""

    _delivery: Delivery | None = None

    def __new__(
        cls,
        transport: _fmq.Transport,
        size: int,
        on_acknowledged: Callable[[list[Block]], object] | None,
        options: Config,
    ) -> Self:
        if on_acknowledged is None:
            return super().__new__(cls, transport, size, options._core, None)
        inbox = _fmq.Inbox()
        region = super().__new__(cls, transport, size, options._core, inbox)
        start = region.address

        def acknowledge(items: list[tuple[int, int, int]]) -> None:
            on_acknowledged([Block(address - start, size, hint) for address, size, hint in items])

        region._delivery = Delivery("fmq-acknowledgements", inbox, acknowledge)
        return region

    def close(self) -> None:
        """Destroys the region, once its blocks are acknowledged or its linger has passed. Views of it stay valid.

        No acknowledgement comes after this returns.
        """
        self._close()
        if self._delivery:
            self._delivery.finish()
        _process.current.flush_log()
