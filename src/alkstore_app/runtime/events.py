"""What a sleeping waiter is woken by. Any thread may ring; a ring before the sleep is not lost."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress


class _Rings:
    def __init__(self) -> None:
        self._named = False

    def _take(self) -> bool:
        named, self._named = self._named, False
        return named


class AutoResetEvent(_Rings):
    """A bare lock, not an `Event`: ringing it never blocks, not even a fork's copy of one whose waiter is gone."""

    def __init__(self) -> None:
        super().__init__()
        self._silent = threading.Lock()
        self._silent.acquire()

    def ring(self, named: bool = False) -> None:
        self._named |= named
        if self._silent.locked():
            with suppress(RuntimeError):  # another thread rang first
                self._silent.release()

    def wait(self, seconds: float) -> bool | None:
        return self._take() if self._silent.acquire(timeout=max(seconds, 0)) else None


class AsyncAutoResetEvent(_Rings):
    def __init__(self) -> None:
        super().__init__()
        self._rung = False
        self._sleeper: asyncio.Future[None] | None = None

    def ring(self, named: bool = False) -> None:
        self._named |= named
        already, self._rung = self._rung, True
        sleeper = self._sleeper
        if sleeper is not None and not already:
            with suppress(RuntimeError):  # the loop has closed
                sleeper.get_loop().call_soon_threadsafe(_wake, sleeper)

    async def wait(self, seconds: float) -> bool | None:
        loop = asyncio.get_running_loop()
        self._sleeper = sleeper = loop.create_future()
        timer = loop.call_later(0 if self._rung else seconds, _wake, sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleeper = None
        if not self._rung:
            return None
        self._rung = False
        return self._take()


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


class StopEvent:
    """A stop that wakes its sleepers, so they need not poll it. It takes no lock: a signal handler may set it."""

    def __init__(self) -> None:
        self._is_set = False
        self._rings: set[Callable[[], None]] = set()

    def is_set(self) -> bool:
        return self._is_set

    def set(self, *_: object) -> None:
        self._is_set = True
        for ring in self._rings.copy():
            ring()

    def watch(self, ring: Callable[[], None]) -> None:
        self._rings.add(ring)
        if self._is_set:
            ring()

    def unwatch(self, ring: Callable[[], None]) -> None:
        self._rings.discard(ring)
