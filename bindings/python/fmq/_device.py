"""Devices. The library runs the state machine; this maps its stages to methods, and lends out its channels."""

import logging
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Self

from . import _fmq, _process
from ._channel import Channel
from ._config import Config
from ._constants import Option, Stage, State
from ._control import Controllable
from ._errors import NotFoundError, StateError
from ._transport import Transport

_OPTIONS: dict[type, Option] = {
    bool: Option.BOOL,
    int: Option.INT64,
    float: Option.FLOAT,
    str: Option.STRING,
    list: Option.LIST,
}


class Device(Controllable):
    """A program with FairMQ's life cycle, flags, JSON file and control. Subclass it, and call `main`.

    Override the methods of the stages that you need. They all run on the thread that called `main`. An exception shows
    its traceback and puts the device in ERROR, except for `Interrupted`, which is how a state change ends a wait.
    """

    config: Config
    """The options and the channels' settings."""
    channels: dict[str, list[Channel]]
    """The sub-channels of each channel, from `channels_created` to `reset`."""
    log: logging.Logger
    """Its lines obey the device's log flags, unless the program has set up `logging` itself."""

    __transports: dict[str | None, Transport]
    __inputs: set[str]
    __thread: int | None = None
    __is_connected = False

    # Not `__init__`, so that a subclass cannot forget to call it.
    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        device = super().__new__(cls)
        device._core = _fmq.Device()
        device.config = Config._around(device._core.config())
        device.log = logging.getLogger(cls.__qualname__)
        device.channels, device.__transports, device.__inputs = {}, {}, set()
        return device

    def __init__(self) -> None:
        """Override this to add options and expected channels."""

    def add_option(
        self, name: str, type: type | Option = str, default: str | float | None = None, help: str = ""
    ) -> None:
        """Adds `--name`, which becomes `config[name]`. With no default, that exists only if the option is given.

        `type` is bool, int, float, str, list, or an `Option`.
        """
        kind = type if isinstance(type, Option) else _OPTIONS.get(type)
        if kind is None:
            raise TypeError(f"the type of --{name} must be bool, int, float, str, list or an fmq.Option, not {type!r}")
        self._core.add_option(name, kind, None if default is None else str(default), help)

    def expect_channel(self, name: str, min: int = 1, max: int = 1, *, enforce: bool = True) -> None:
        """Says that the program uses a channel. If `enforce`, another number of sub-channels stops it at the start."""
        self._core.expect_channel(name, min, max, enforce)

    def set_version(self, version: str) -> None:
        """Sets what `--version` shows."""
        self._core.set_version(version)

    def on_data(self, channel: str, callback: Callable[[_fmq.Message, int], object] | None) -> None:
        """Calls `callback(message, index)` for each message or part on that channel, until it returns False.

        Set it no later than `pre_run`. The device then skips `conditional_run` and `run`. `None` removes it.
        """
        self.__set_input(channel, callback, wants_parts=False)

    def on_parts(self, channel: str, callback: Callable[[list[_fmq.Message], int], object] | None) -> None:
        """Like `on_data`, with all the parts of each message."""
        self.__set_input(channel, callback, wants_parts=True)

    def channel(self, name: str, index: int = 0) -> Channel:
        """Finds a sub-channel. A reset closes it, so look it up again in the next `init_task`."""
        try:
            return self.channels[name][index]
        except LookupError:
            known = ", ".join(f"{it}[0 to {len(group) - 1}]" for it, group in self.channels.items()) or "none"
            raise NotFoundError(f"there is no channel {name}[{index}]; the open ones are: {known}") from None

    def transport(self, kind: str | None = None) -> Transport:
        """The device's transport of a kind, by default that of `--transport`. A reset closes it, and its regions."""
        if kind not in self.__transports:
            opened = Transport._open(kind, self._core)
            self.__transports[kind] = self.__transports.setdefault(opened.kind, opened)
        return self.__transports[kind]

    @property
    def should_stop(self) -> bool:
        """Whether the current stage should return, since the state must change."""
        return self._core.should_stop()

    def wait_for(self, seconds: float | None = None) -> None:
        """Sleeps, without limit for `None`. A state change ends it with `Interrupted`."""
        self._core.wait_for(seconds)

    def main(self, arguments: Sequence[str] | None = None) -> int:
        """Runs the device with these flags, by default the command line's, and returns the exit status."""
        if self.__thread is not None:
            raise StateError("a device runs only once; make a new one")
        self.__thread = threading.get_ident()
        self.__set_stages()
        self.subscribe_states("fmq.python", self.__on_state)
        try:
            with _process.current.start().for_device(self.log):
                return self._core.main(sys.argv[:1] + list(sys.argv[1:] if arguments is None else arguments))
        finally:
            self.unsubscribe_states("fmq.python")

    def init(self) -> None:
        """The first stage. The `chans.*` properties may still be changed."""

    def channels_created(self) -> None:
        """The channels are open, and not yet bound or connected."""

    def bind(self) -> None:
        """The channels that bind are bound."""

    def connect(self) -> None:
        """All channels are attached."""

    def init_task(self) -> None:
        """The place to read options and to look up channels."""

    def pre_run(self) -> None:
        """A run begins."""

    def conditional_run(self) -> bool | None:
        """Called again and again, at `--rate`, until it returns False or the state must change."""
        return False

    def run(self) -> None:
        """Called once, after `conditional_run`. Loop while not `should_stop`."""

    def post_run(self) -> None:
        """The run has ended."""

    def reset_task(self) -> None:
        """Undoes `init_task`."""

    def reset(self) -> None:
        """The channels close after this."""

    def __set_stages(self) -> None:
        wrapped = {
            Stage.CHANNELS_CREATED: self.__borrow_channels,
            Stage.CONNECT: self.__share_channels,
            Stage.RESET: self.__reset,
        }
        for stage in Stage:
            self._core.on(stage, wrapped.get(stage) or getattr(self, stage.name.lower()))

    def __set_input(self, channel: str, callback: Callable[..., object] | None, *, wants_parts: bool) -> None:
        if callback is not None:
            # It stays an input until the next reset, since a run that has begun goes on receiving.
            self.__inputs.add(channel)
            self.__confine_channels()
        self._core.on_data(channel, callback, wants_parts)

    def __confine_channels(self) -> None:
        """Keeps other threads away from the channels that the library itself uses: to attach them, or as inputs."""
        for name, group in self.channels.items():
            for channel in group:
                channel._confine(None if self.__is_connected and name not in self.__inputs else self.__thread)

    def __borrow_channels(self) -> None:
        def borrow(name: str) -> list[Channel]:
            kinds = self._core.transport_kinds(name)
            return [Channel(self.transport(kind), name, (self._core, index)) for index, kind in enumerate(kinds)]

        self.transport()
        self.channels = {name: borrow(name) for name in self.config.channels()}
        self.channels_created()

    def __share_channels(self) -> None:
        self.__is_connected = True
        self.__confine_channels()
        self.connect()

    def __reset(self) -> None:
        self.reset()
        self.__give_back()

    def __on_state(self, state: State) -> None:
        if state in (State.ERROR, State.EXITING):
            self.__give_back()

    def __give_back(self) -> None:
        """Ends every use of what was lent, before the library closes it."""
        channels, transports = self.channels, self.__transports
        self.channels, self.__transports, self.__is_connected = {}, {}, False
        for channel in (channel for group in channels.values() for channel in group):
            channel.close()
        for transport in transports.values():
            transport.close()
