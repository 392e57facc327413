"""FairMQ's messaging for data acquisition, on crash-safe shared memory and on ZeroMQ.

A `Transport` makes channels, messages and regions. A `Device` opens its channels from a command line.
"""

from . import _fmq
from ._channel import Channel, Counters, Poller
from ._config import Config
from ._constants import Event, NoticeKind, Option, RegionChange, State, Transition
from ._device import Device
from ._errors import (
    AddressInUseError,
    ConfigError,
    DamagedError,
    Error,
    Interrupted,
    InvalidError,
    LimitError,
    NoMemoryError,
    NotFoundError,
    StateError,
    SystemCallError,
)
from ._fmq import Message, RateLimiter, stream_id
from ._recording import Record, Recording
from ._region import Block, Region, RegionEvent
from ._session import Session
from ._stream import Notice, Position
from ._transport import Transport

__version__ = _fmq.version()

__all__ = [
    "AddressInUseError",
    "Block",
    "Channel",
    "Config",
    "ConfigError",
    "Counters",
    "DamagedError",
    "Device",
    "Error",
    "Event",
    "Interrupted",
    "InvalidError",
    "LimitError",
    "Message",
    "NoMemoryError",
    "NotFoundError",
    "Notice",
    "NoticeKind",
    "Option",
    "Poller",
    "Position",
    "RateLimiter",
    "Record",
    "Recording",
    "Region",
    "RegionChange",
    "RegionEvent",
    "Session",
    "State",
    "StateError",
    "SystemCallError",
    "Transition",
    "Transport",
    "stream_id",
]
