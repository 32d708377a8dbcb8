"""One thread that notices every commit to the file, from any connection or process."""

import logging
import sqlite3
import threading
from typing import Protocol

from alkstore_adapters.sqlite.substrate.errors import DatabaseGone, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Deadline
from alkstore_adapters.sqlite.substrate.wal_monitor import SLOW_POLL_S, WalMonitor

log = logging.getLogger("alkstore")

_FIRST_RECONNECT_S = 0.01


class Observer(Protocol):
    """Called on the watcher's thread."""

    def is_waiting(self) -> bool: ...
    def polled(self, connection: sqlite3.Connection, *, changed: bool) -> None: ...
    def died(self, reason: str) -> None: ...


class Watcher:
    def __init__(self, file: DatabaseFile, observer: Observer, connection: sqlite3.Connection | None = None) -> None:
        """Takes over `connection`. Without one, it connects on its own thread."""
        self._file = file
        self._observer = observer
        self._connection = connection
        self._version: int | None = None
        self._monitor = WalMonitor(file.path)
        self._polling = False
        self._stopping = False
        self.in_use = False
        self._thread = threading.Thread(target=self._run, name="alkstore-watcher", daemon=True)
        self._thread.start()

    def resume(self) -> None:
        """Call once `is_waiting` is true. While it is false, the watcher sleeps."""
        if not self._polling:
            self.poll_now()

    def poll_now(self) -> None:
        self._monitor.interrupt()

    def stop(self) -> None:
        self._stopping = True
        self._monitor.interrupt()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def disown(self) -> sqlite3.Connection | None:
        """In a forked child, where the thread is gone: hand over the parent's connection."""
        connection, self._connection = self._connection, None
        return connection

    def _run(self) -> None:
        try:
            self.run_poll_loop()
        except Exception as error:
            reason = str(error) if isinstance(error, DatabaseGone) else f"the watcher failed: {error!r}"
            log.error("closing the store: %s", reason)
            self._observer.died(reason)
        finally:
            self._disconnect()
            self._monitor.close()

    def run_poll_loop(self) -> None:
        backoff = _FIRST_RECONNECT_S
        while not self._stopping:
            self._polling = False  # first, so that a waiter who comes during the next line interrupts the sleep
            if not self._observer.is_waiting():
                self._monitor.idle()
                continue
            self._polling = True
            self._file.check_identity()
            self.in_use = True
            try:
                changed = self._poll()
            except sqlite3.Error as error:
                if not is_busy(error):
                    log.warning("the watcher will reconnect: %s", error)
                    self._disconnect()
                self.in_use = False
                self._monitor.sleep(backoff)
                backoff = min(backoff * 2, SLOW_POLL_S)
                continue
            self.in_use = False
            backoff = _FIRST_RECONNECT_S
            self._monitor.wait(changed=changed)

    def _poll(self) -> bool:
        if self._connection is None:
            self._connection = self._file.connect(Deadline(0))
        ((version,),) = self._connection.execute("PRAGMA data_version").fetchall()
        # The counter wraps, so only inequality means anything. A new connection counts as a change.
        changed = version != self._version
        self._observer.polled(self._connection, changed=changed)
        self._version = version
        return bool(changed)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = self._version = None
        self.in_use = False
        self._monitor.unwatch()
