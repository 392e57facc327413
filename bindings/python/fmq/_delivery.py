"""Runs a Python function for what the library's threads leave in an inbox."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _fmq


class Delivery:
    """A thread that hands each batch of items to `handle`, in order, until the inbox is closed."""

    def __init__(self, name: str, inbox: _fmq.Inbox, handle: Callable[[list[Any]], object]) -> None:
        self._inbox = inbox
        self._handle = handle
        self._in_order = threading.RLock()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def flush(self, patience: float = 0.1) -> None:
        """Delivers what has come so far, on the calling thread.

        It leaves that to a delivery that is under way and takes long, since that may be waiting for the caller.
        """
        if self._in_order.acquire(timeout=patience):
            try:
                if items := self._inbox.take():
                    survive(self._handle, items)
            finally:
                self._in_order.release()

    def finish(self) -> None:
        """Waits for the last delivery from an inbox that was closed, unless this is called from a delivery."""
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _serve(self) -> None:
        while self._inbox.wait():
            self.flush(patience=-1)


def survive(callback: Callable[[Any], object], argument: object) -> None:
    """An exception shows its traceback, and does not keep later items from their callback."""
    try:
        callback(argument)
    except Exception:
        threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), threading.current_thread())))
