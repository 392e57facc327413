"""What each process has once: its log, and the closing of whatever is still open when it ends."""

import atexit
import os
import sys
import threading
import weakref
from abc import abstractmethod
from contextlib import ExitStack
from typing import Self

from . import _fmq
from ._log import Log


class Closing:
    """Something that a `with` block closes."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Group:
    """Things to close together, without keeping them alive."""

    def __init__(self) -> None:
        self._members: weakref.WeakValueDictionary[int, Closing] = weakref.WeakValueDictionary()

    def add(self, member: Closing) -> None:
        self._members[id(member)] = member

    def close(self) -> None:
        """Closes the oldest first, and goes on even if Ctrl-C ends the wait of one."""
        with ExitStack() as stack:
            # Unlike a loop over the values, this copy is made in one step, so other threads may add meanwhile.
            for reference in reversed(list(self._members.valuerefs())):
                if (member := reference()) is not None:
                    stack.callback(member.close)


class Process:
    def __init__(self) -> None:
        self.transports = Group()
        self._log: Log | None = None
        self._starting = threading.Lock()
        _fmq.begin_process(threading.main_thread().ident or 0)

    def start(self) -> Log:
        """Starts the threads, which merely importing the package does not."""
        with self._starting:
            if self._log is None:
                self._log = Log()
                multiprocessing = sys.modules.get("multiprocessing")
                if multiprocessing and multiprocessing.parent_process():
                    threading.Thread(target=self._end_after_other_threads, name="fmq-exit", daemon=False).start()
            return self._log

    def flush_log(self) -> None:
        if self._log:
            self._log.flush()

    def end(self) -> None:
        _fmq.begin_exit()
        self.transports.close()
        self.flush_log()

    def _end_after_other_threads(self) -> None:
        """A child of `multiprocessing` may skip `atexit`, but it does wait for its threads."""
        me = threading.current_thread()
        threading.main_thread().join()
        while others := [it for it in threading.enumerate() if it is not me and not it.daemon and it.is_alive()]:
            others[0].join()
        self.end()


current = Process()


def _begin_child() -> None:
    global current
    _fmq.log_to(None)
    current = Process()


os.register_at_fork(after_in_child=_begin_child)
atexit.register(lambda: current.end())
