"""Joins the library's log and `logging`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from . import _fmq
from ._constants import Severity
from ._delivery import Delivery

_LOGGER = logging.getLogger("fmq")
_LEVELS = {
    Severity.CRITICAL: logging.CRITICAL,
    Severity.ERROR: logging.ERROR,
    Severity.WARN: logging.WARNING,
    Severity.INFO: logging.INFO,
    Severity.DEBUG: logging.DEBUG,
}


def _handle_lines(lines: list[tuple[int, float, str, int, str, str]]) -> None:
    for severity, time, file, line, function, text in lines:
        level = next(level for least, level in _LEVELS.items() if severity >= least)
        if _LOGGER.isEnabledFor(level):
            record = _LOGGER.makeRecord(_LOGGER.name, level, file, line, text, (), None, function)
            record.created, record.msecs = time, time % 1 * 1000 // 1
            _LOGGER.handle(record)


class _ToLibrary(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        severity = next((it for it, least in _LEVELS.items() if record.levelno >= least), Severity.DEBUG)
        try:
            if _fmq.is_logged(severity):
                _fmq.log(severity, record.filename, record.lineno, record.funcName or "", self.format(record))
        except Exception:
            self.handleError(record)


class Log:
    """Passes the library's lines to the logger "fmq". Each process has one."""

    def __init__(self) -> None:
        self._inbox = _fmq.Inbox()
        self.flush = Delivery("fmq-log", self._inbox, _handle_lines).flush
        _fmq.log_to(self._inbox)

    @contextmanager
    def for_device(self, logger: logging.Logger) -> Iterator[None]:
        """Unless the program has set up `logging`, turns the flow round, so that the device's log flags rule both."""
        if _LOGGER.hasHandlers():
            yield
            self.flush()
            return
        handler, level = _ToLibrary(), logger.level
        _fmq.log_to(None)
        self.flush()
        logging.root.addHandler(handler)
        logger.setLevel(level or logging.DEBUG)
        try:
            yield
        finally:
            logger.setLevel(level)
            logging.root.removeHandler(handler)
            _fmq.log_to(self._inbox)
