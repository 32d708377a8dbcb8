"""Events that wake a sleeping waiter. Any thread may set an event, and one that is set before the sleep is not lost."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from alkstore_app.runtime.deferred import asyncio


class AutoResetEvent:
    """`wait` returns `None` if it timed out. Otherwise it clears the event, and says whether any `set` had `matched`.

    It is a bare lock, not a `threading.Event`, so that `set` never blocks: not even in a fork whose waiter is gone.
    """

    def __init__(self) -> None:
        self._matched = False
        self._unset = threading.Lock()
        self._unset.acquire()

    def set(self, matched: bool = False) -> None:
        self._matched |= matched
        if self._unset.locked():
            with suppress(RuntimeError):  # another thread set it first
                self._unset.release()

    def wait(self, seconds: float) -> bool | None:
        if not self._unset.acquire(timeout=max(seconds, 0)):
            return None
        matched, self._matched = self._matched, False
        return matched


class AsyncAutoResetEvent:
    def __init__(self) -> None:
        self._matched = self._is_set = False
        self._sleeper: asyncio.Future[None] | None = None

    def set(self, matched: bool = False) -> None:
        self._matched |= matched
        already, self._is_set = self._is_set, True
        sleeper = self._sleeper
        if sleeper is not None and not already:
            with suppress(RuntimeError):  # the loop has closed
                sleeper.get_loop().call_soon_threadsafe(_wake, sleeper)

    async def wait(self, seconds: float) -> bool | None:
        loop = asyncio.get_running_loop()
        self._sleeper = sleeper = loop.create_future()
        timer = loop.call_later(0 if self._is_set else seconds, _wake, sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleeper = None
        if not self._is_set:
            return None
        self._is_set = False
        matched, self._matched = self._matched, False
        return matched


def _wake(sleeper: "asyncio.Future[None]") -> None:
    if not sleeper.done():
        sleeper.set_result(None)


class Stop(Protocol):
    """A `threading.Event`, an `asyncio.Event`, or anything like them."""

    def is_set(self) -> bool: ...


class StopEvent:
    """A `Stop` that wakes its sleepers, so they need not poll it. It takes no lock, so a signal handler may set it."""

    def __init__(self) -> None:
        self._is_set = False
        self._callbacks: set[Callable[[], None]] = set()

    def is_set(self) -> bool:
        return self._is_set

    def set(self, *_: object) -> None:
        self._is_set = True
        for wake in self._callbacks.copy():
            wake()

    def watch(self, wake: Callable[[], None]) -> None:
        self._callbacks.add(wake)
        if self._is_set:
            wake()

    def unwatch(self, wake: Callable[[], None]) -> None:
        self._callbacks.discard(wake)
