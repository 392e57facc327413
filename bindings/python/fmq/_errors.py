"""The exceptions that stand for the library's results. Each is also the built-in one that a caller would expect."""


class Error(Exception):
    """A call of libfmq failed. A wait that runs out raises the built-in `TimeoutError` instead."""


class Interrupted(Error):
    """A wait was ended by `Transport.interrupt`, or by a device's state change. Nothing was lost."""


class InvalidError(Error, ValueError):
    """An argument is out of range."""


class ConfigError(Error, ValueError):
    """An option, a property, an address or a configuration file is wrong."""


class StateError(Error, ValueError):
    """The call is not allowed now, as on a closed channel or with a message that was sent."""


class NotFoundError(Error, LookupError):
    """There is no such channel, property, host, segment or region."""


class NoMemoryError(Error, MemoryError):
    """The shared memory has no room, and waiting would not help."""


class SystemCallError(Error, OSError):
    """The operating system or libzmq refused."""


class AddressInUseError(SystemCallError):
    """Another socket is bound to the address."""


class LimitError(Error):
    """A stated limit was reached."""


class DamagedError(Error):
    """Some of a recording cannot be read. Reading can go on behind it."""


_BY_RESULT = {
    1: TimeoutError,
    2: Interrupted,
    3: InvalidError,
    4: ConfigError,
    5: StateError,
    6: NotFoundError,
    7: NoMemoryError,
    8: AddressInUseError,
    9: LimitError,
    10: SystemCallError,
    13: DamagedError,
}


def class_of(result: int) -> type[Exception]:
    """The extension module calls this with an `fmq_result`."""
    return _BY_RESULT.get(result, Error)
