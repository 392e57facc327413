"""The constants of fmq.h, under the same names."""

from enum import IntEnum, IntFlag


class Event(IntFlag):
    """What a channel could do without waiting: receive, or send."""

    INPUT = 1
    OUTPUT = 2


class NoticeKind(IntEnum):
    """What a `Notice` reports."""

    JOINED = 0
    LEFT = 1
    GAP = 2
    RESTART = 3
    REPLAYING = 4
    LIVE = 5
    OVERFLOW = 6


class RegionChange(IntEnum):
    """What a `RegionEvent` reports. zeromq starts with `LOCAL_ONLY`, which has no memory."""

    CREATED = 0
    DESTROYED = 1
    LOCAL_ONLY = 2


class State(IntEnum):
    """The states of a device, with FairMQ's numbers."""

    UNDEFINED = 0
    OK = 1
    ERROR = 2
    IDLE = 3
    INITIALIZING_DEVICE = 4
    INITIALIZED = 5
    BINDING = 6
    BOUND = 7
    CONNECTING = 8
    DEVICE_READY = 9
    INITIALIZING_TASK = 10
    READY = 11
    RUNNING = 12
    RESETTING_TASK = 13
    RESETTING_DEVICE = 14
    EXITING = 15


class Transition(IntEnum):
    """What a controller can ask of a device, with FairMQ's numbers."""

    AUTO = 0
    INIT_DEVICE = 1
    COMPLETE_INIT = 2
    BIND = 3
    CONNECT = 4
    INIT_TASK = 5
    RUN = 6
    STOP = 7
    RESET_TASK = 8
    RESET_DEVICE = 9
    END = 10
    ERROR_FOUND = 11


class Option(IntEnum):
    """What a command-line option takes. A `FLAG` takes nothing, and `BYTES` a size such as `64MiB`."""

    FLAG = 0
    BOOL = 1
    INT32 = 2
    INT64 = 3
    UINT16 = 4
    UINT64 = 5
    BYTES = 6
    FLOAT = 7
    STRING = 8
    LIST = 9


class Stage(IntEnum):
    """When a device calls the program."""

    INIT = 0
    CHANNELS_CREATED = 1
    BIND = 2
    CONNECT = 3
    INIT_TASK = 4
    PRE_RUN = 5
    CONDITIONAL_RUN = 6
    RUN = 7
    POST_RUN = 8
    RESET_TASK = 9
    RESET = 10


class Counter(IntEnum):
    """The totals of a channel."""

    MESSAGES_SENT = 0
    BYTES_SENT = 1
    MESSAGES_RECEIVED = 2
    BYTES_RECEIVED = 3


class Severity(IntEnum):
    """The severities of the library's log at which a level of `logging` begins."""

    DEBUG = 6
    INFO = 8
    WARN = 10
    ERROR = 13
    CRITICAL = 14
