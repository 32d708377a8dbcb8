"""Sleeps until the database may have changed. Only `data_version` tells whether it has."""

import selectors
import socket
import sys
import time
from contextlib import suppress
from typing import Any

SLOW_POLL_S = 1.0
# A selector cannot time anything shorter than this.
_TICK_S = 0.001
_FIRST_RECHECK_S = 0.00005
_UNWATCHED_POLL_S = 0.05
_EVENT_BYTES = 65536


class WalMonitor:
    """Uses inotify where it is available. Otherwise it polls: fast after a change, and slower while idle."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._interrupts, self._interrupter = socket.socketpair()
        self._interrupter.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._interrupts, selectors.EVENT_READ)
        self._inotify: Any = _open_inotify()
        self._wal_watch: int | None = None
        self._pause = _TICK_S

    def unwatch(self) -> None:
        """Stop watching until the next `wait`. A watch slows every write to the file, from any process."""
        watch, self._wal_watch = self._wal_watch, None
        if watch is not None:
            with suppress(OSError):  # the watch was removed with its file
                self._inotify.rm_watch(watch)

    def _watch(self) -> None:
        from alkstore_adapters.sqlite.substrate.inotify import ATTRIB, MODIFY, MOVE_SELF

        with suppress(OSError):  # out of watches, or a file system without them
            self._inotify.add_watch(self._path, ATTRIB | MOVE_SELF)
            self._wal_watch = self._inotify.add_watch(f"{self._path}-wal", MODIFY)
            self._pause = _FIRST_RECHECK_S  # a write may have begun just before

    def interrupt(self) -> None:
        """End the current or the next wait. Any thread may call it."""
        with suppress(OSError):  # already interrupted, or closed
            self._interrupter.send(b"!")

    def idle(self) -> None:
        """Wait for an interrupt, with no timer once the watch is dropped.

        A server that forks from C cannot stop this thread first. If the thread were awake just then, the child would
        inherit a GIL that no one releases.
        """
        if not self.sleep(None if self._wal_watch is None else SLOW_POLL_S):
            self.unwatch()

    def sleep(self, seconds: float | None) -> bool:
        """Wait for an interrupt, and not for the database. Returns whether something ended the wait."""
        ready = [key.fileobj for key, _ in self._selector.select(seconds)]
        if self._interrupts in ready:
            self._interrupts.recv(4096)
        return bool(ready)

    def wait(self, *, changed: bool) -> None:
        """Wait until it is worth polling again. `changed` says what the last poll found.

        Call with a connection open, because the WAL file exists only then.
        """
        if self._wal_watch is None and self._inotify is not None:
            self._watch()
        if changed:
            time.sleep(_TICK_S)  # so a busy database costs a thousand polls a second at most
        if self._wal_watch is not None:
            self._wait_for_write()
        else:
            self._pause = _TICK_S if changed else min(self._pause * 1.1, _UNWATCHED_POLL_S)
            self.sleep(self._pause)

    def _wait_for_write(self) -> None:
        # A write is reported before its commit is visible, so each is followed by polls at growing intervals.
        if self._pause < _TICK_S:
            time.sleep(self._pause)
        else:
            self._selector.register(self._inotify, selectors.EVENT_READ)
            try:
                self.sleep(self._pause)
            finally:
                self._selector.unregister(self._inotify)
        written = self._inotify.read(_EVENT_BYTES)
        self._pause = _FIRST_RECHECK_S if written else min(self._pause * 1.5, SLOW_POLL_S)

    def close(self) -> None:
        for resource in (self._selector, self._interrupts, self._interrupter, self._inotify):
            if resource is not None:
                resource.close()


def _open_inotify() -> Any:
    if sys.platform != "linux":
        return None
    from alkstore_adapters.sqlite.substrate.inotify import Inotify

    try:
        return Inotify()
    except OSError:  # Linux limits each user's inotify instances
        return None
