"""Wake-ups and notifications on SQLite. A commit does not say what it changed, so it wakes every waiter."""

import sqlite3
from collections.abc import Collection

from alkstore_adapters.common.queries import Queries
from alkstore_adapters.common.waiters import Lifecycle, WaiterRegistry
from alkstore_adapters.sqlite.substrate.file import DatabaseFile
from alkstore_adapters.sqlite.substrate.watcher import Watcher
from alkstore_domain.polling import MAX_POLL_S
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback


class SqliteWakeups(WaiterRegistry):
    first_poll_s = MAX_POLL_S
    names_topics = False

    def __init__(self, lifecycle: Lifecycle, file: DatabaseFile, sql: Queries) -> None:
        super().__init__(lifecycle)
        self._file = file
        self._sql = sql
        self._watcher: Watcher | None = None
        self._last_delivered = 0

    def subscribe(self, topics: Collection[Topic], wake: WakeCallback) -> None:
        super().subscribe(topics, wake)
        if self._watcher is not None:
            self._watcher.resume()

    def connect(self, subscriber: Subscriber) -> None:
        super().connect(subscriber)
        if self._watcher is not None:
            self._watcher.poll_now()

    def start(self, connection: sqlite3.Connection | None = None) -> None:
        self._watcher = Watcher(self._file, self, connection)

    def stop(self) -> None:
        if self._watcher is not None:
            self._watcher.stop()

    def disown(self) -> list[Watcher]:
        """In a forked child: the parent's watcher, if it had one."""
        watcher, self._watcher = self._watcher, None
        return [] if watcher is None else [watcher]

    def died(self, reason: str) -> None:
        self.lifecycle.close(reason)

    def polled(self, connection: sqlite3.Connection, *, changed: bool) -> None:
        if changed:
            self.wake_all()
        if self.channels.pending() or (changed and self.channels.live):
            ((newest,),) = connection.execute(*self._sql["last_notification"]().bind()).fetchall()
            while self.channels.live and self._last_delivered < newest:
                self._deliver_page(connection, newest)
            self._last_delivered = newest
            self.channels.admit()

    def _deliver_page(self, connection: sqlite3.Connection, newest: int) -> None:
        page = self._sql["read_notifications"](after=self._last_delivered, through=newest)
        rows = connection.execute(*page.bind()).fetchall()
        last = rows[-1][0] if rows else newest
        if len(rows) != last - self._last_delivered:  # committed ids have no gaps, so the rest were pruned unread
            self.channels.missed()
        for _, channel, payload in rows:
            self.channels.deliver(channel, payload)
        self._last_delivered = last
