"""One thread that notices every commit to the file, from any connection or process."""

import logging
import sqlite3
import threading
from typing import Protocol

from alkstore_adapters.sqlite.substrate.activity import SLOW_POLL_S, Activity
from alkstore_adapters.sqlite.substrate.errors import Gone, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Patience

log = logging.getLogger("alkstore")

_FIRST_RECONNECT_S = 0.01


class Observer(Protocol):
    """Called on the watcher's thread."""

    def is_waiting(self) -> bool: ...
    def looked(self, connection: sqlite3.Connection, *, changed: bool) -> None: ...
    def died(self, reason: str) -> None: ...


class Watcher:
    def __init__(self, file: DatabaseFile, observer: Observer, connection: sqlite3.Connection | None = None) -> None:
        """Takes over `connection`. Without one, it connects on its own thread."""
        self._file = file
        self._observer = observer
        self._connection = connection
        self._version: int | None = None
        self._activity = Activity(file.path)
        self._attentive = False
        self._stopping = False
        self.in_use = False
        self._thread = threading.Thread(target=self._run, name="alkstore-watcher", daemon=True)
        self._thread.start()

    def attend(self) -> None:
        """Call once `is_waiting` is true. While it is false, the watcher sleeps."""
        if not self._attentive:
            self.look_now()

    def look_now(self) -> None:
        self._activity.nudge()

    def stop(self) -> None:
        self._stopping = True
        self._activity.nudge()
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
            reason = str(error) if isinstance(error, Gone) else f"the watcher failed: {error!r}"
            log.error("closing the store: %s", reason)
            self._observer.died(reason)
        finally:
            self._disconnect()
            self._activity.close()

    def run_poll_loop(self) -> None:
        backoff = _FIRST_RECONNECT_S
        while not self._stopping:
            self._attentive = False  # first, so that a waiter who comes during the next line sends a nudge
            if not self._observer.is_waiting():
                self._activity.idle()
                continue
            self._attentive = True
            self._file.check_identity()
            self.in_use = True
            try:
                changed = self._look()
            except sqlite3.Error as error:
                if not is_busy(error):
                    log.warning("the watcher will reconnect: %s", error)
                    self._disconnect()
                self.in_use = False
                self._activity.rest(backoff)
                backoff = min(backoff * 2, SLOW_POLL_S)
                continue
            self.in_use = False
            backoff = _FIRST_RECONNECT_S
            self._activity.wait(changed=changed)

    def _look(self) -> bool:
        if self._connection is None:
            self._connection = self._file.connect(Patience(0))
        ((version,),) = self._connection.execute("PRAGMA data_version").fetchall()
        # The counter wraps, so only inequality means anything. A new connection counts as a change.
        changed = version != self._version
        self._observer.looked(self._connection, changed=changed)
        self._version = version
        return bool(changed)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = self._version = None
        self.in_use = False
        self._activity.unwatch()
