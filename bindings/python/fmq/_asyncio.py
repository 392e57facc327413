"""Transfers for asyncio. Each is tried with no wait, so a task is suspended only while it holds no data."""

import asyncio
import os
from collections.abc import Callable
from typing import TypeVar

from . import _fmq
from ._errors import Error, StateError

T = TypeVar("T")

# A steady stream never suspends its task, which then gives the others a turn this often.
_TRANSFERS_PER_TURN = 64
# No descriptor tells of an interrupt or of free memory. Seconds between the tries that notice those.
_RETRY_FOR_INTERRUPT = 0.1
_RETRY_FOR_MEMORY = 0.005


class Watcher:
    """The tasks that wait on one channel. They share its descriptor, whose edge only one reader would see."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], int] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._descriptor = -1
        self._is_look_due = False
        self._transfers = 0

    async def transfer(self, channel: _fmq.Channel, event: int, attempt: Callable[[], T]) -> T:
        self._transfers += 1
        if self._transfers % _TRANSFERS_PER_TURN == 0:
            await asyncio.sleep(0)
        was_ready = False
        while True:
            try:
                return attempt()
            except TimeoutError:
                is_ready = bool(channel._events() & event)
            if not is_ready:
                await self._wait(channel, event)
            elif was_ready:
                await asyncio.sleep(_RETRY_FOR_MEMORY)
            was_ready = is_ready

    async def _wait(self, channel: _fmq.Channel, event: int) -> None:
        loop = asyncio.get_running_loop()
        if self._loop is None:
            self._start(channel, loop)
        elif self._loop is not loop:
            raise StateError("the channel is in use by another event loop; give each loop its own")
        waiter = loop.create_future()
        self._waiters[waiter] = event
        timer = loop.call_later(_RETRY_FOR_INTERRUPT, _wake, waiter)
        try:
            self._look(channel)
            await waiter
        finally:
            timer.cancel()
            del self._waiters[waiter]
            if not self._waiters:
                self._stop(channel, loop)

    def _start(self, channel: _fmq.Channel, loop: asyncio.AbstractEventLoop) -> None:
        def look_soon() -> None:
            if not self._is_look_due and not loop.is_closed():
                self._is_look_due = True
                loop.call_soon_threadsafe(self._look, channel)

        # A duplicate stays valid for the loop, whichever thread closes the channel.
        self._descriptor = os.dup(channel.fileno())
        self._loop = loop
        loop.add_reader(self._descriptor, self._look, channel)
        channel._watch(look_soon)

    def _stop(self, channel: _fmq.Channel, loop: asyncio.AbstractEventLoop) -> None:
        channel._watch(None)
        loop.remove_reader(self._descriptor)
        os.close(self._descriptor)
        self._loop = None

    def _look(self, channel: _fmq.Channel) -> None:
        self._is_look_due = False
        try:
            events = channel._events() if self._waiters else 0
        except Error:
            # Each task then meets the error itself.
            events = ~0
        for waiter, event in self._waiters.items():
            if events & event:
                _wake(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
