"""Properties, as a mapping."""

import os
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from . import _fmq
from ._errors import NotFoundError

Value = bool | int | float | str | list[str]


class Config(MutableMapping[str, Any]):
    """Properties: each is a bool, an int, a float, a str or a list of str. Any thread may use it.

    A device has one for each option, and `chans.<name>.<index>.<key>` for its channels.
    """

    def __init__(self, properties: Mapping[str, Value] | None = None) -> None:
        self._core = _fmq.Config()
        for key, value in (properties or {}).items():
            self[key] = value

    @classmethod
    def _around(cls, core: _fmq.Config) -> Self:
        config = cls()
        config._core = core
        return config

    def __getitem__(self, key: str) -> Any:
        try:
            return self._core.get(key)
        except NotFoundError:
            raise KeyError(key) from None

    def __setitem__(self, key: str, value: Value | os.PathLike[str]) -> None:
        self._core.set(key, os.fspath(value) if isinstance(value, os.PathLike) else value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._core.delete(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._core.keys())

    def __len__(self) -> int:
        return len(self._core.keys())

    def __repr__(self) -> str:
        return f"fmq.Config({dict(self)!r})"

    def get_bytes(self, key: str) -> int:
        """Reads a size, whose text may have a unit: "4096", "64MB", "2GiB"."""
        return self._core.get_bytes(key)

    def is_given(self, key: str) -> bool:
        """Whether the property exists and is not a default."""
        return self._core.is_given(key)

    def mark_default(self, key: str) -> None:
        """Marks a property as a default, until it is set again."""
        self._core.mark_default(key)

    def copy(self, prefix: str = "") -> Self:
        """The properties whose keys start with `prefix`, as they are at one instant."""
        return self._around(self._core.copy(prefix))

    def merge(self, changes: Mapping[str, Value], *, must_exist: bool = False) -> None:
        """Sets several properties at once. If `must_exist` and one does not, it sets none and raises."""
        self._core.merge((changes if isinstance(changes, Config) else Config(changes))._core, must_exist)

    def subscribe(self, name: str, callback: Callable[[str, Any], object]) -> None:
        """Calls `callback(key, value)` on the thread that sets a property. It replaces a subscriber of that name."""
        self._core.subscribe(name, callback)

    def unsubscribe(self, name: str) -> None:
        """Ends a subscription, if there is one."""
        self._core.unsubscribe(name)

    def add_channel(self, name: str, **settings: Value) -> None:
        """Describes one more sub-channel, with settings such as `type`, `method` and `address`."""
        self._core.add_channel(name, Config(settings)._core)

    def parse_channels(self, *arguments: str) -> None:
        """Describes channels by arguments of `--channel-config`."""
        self._core.parse_channels(arguments)

    def read_json(self, path: str | os.PathLike[str], id: str) -> None:
        """Describes the channels of the device `id` by a file as for `--mq-config`."""
        self._core.read_json(os.fspath(path), id)

    def parse_json(self, json: str, id: str) -> None:
        """Like `read_json`, from a text."""
        self._core.parse_json(json, id)

    def channels(self) -> dict[str, int]:
        """The channels that are described, each with its number of sub-channels."""
        return dict(self._core.channels())
