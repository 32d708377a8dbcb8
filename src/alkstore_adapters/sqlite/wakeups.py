"""Waking on SQLite. A commit does not say what it changed, so it rings every waiter."""

import sqlite3
from collections.abc import Collection

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.sqlite.notifications import Feed
from alkstore_adapters.sqlite.substrate.file import DatabaseFile
from alkstore_adapters.sqlite.substrate.watcher import Watcher
from alkstore_domain.polling import MAX_POLL_S
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback


class SqliteWakeups:
    first_poll_s = MAX_POLL_S

    def __init__(self, file: DatabaseFile, hub: Hub, feed: Feed) -> None:
        self._file = file
        self._hub = hub
        self._feed = feed
        self._watcher: Watcher | None = None

    def subscribe(self, topics: Collection[Topic], ring: WakeCallback) -> None:
        self._hub.subscribe(topics, ring)
        if self._watcher is not None:
            self._watcher.attend()

    def unsubscribe(self, ring: WakeCallback) -> None:
        self._hub.unsubscribe(ring)

    def connect(self, inbox: Subscriber) -> None:
        self._hub.connect(inbox)
        if self._watcher is not None:
            self._watcher.look_now()

    def disconnect(self, inbox: Subscriber) -> None:
        self._hub.inboxes.discard(inbox)

    def stop(self) -> None:
        if self._watcher is not None:
            self._watcher.stop()

    def start(self, connection: sqlite3.Connection | None = None) -> None:
        self._watcher = Watcher(self._file, self, connection)

    def disown(self) -> list[Watcher]:
        """In a forked child: the parent's watcher, if it had one."""
        watcher, self._watcher = self._watcher, None
        return [] if watcher is None else [watcher]

    def is_waiting(self) -> bool:
        return self._hub.has_subscribers()

    def looked(self, connection: sqlite3.Connection, *, changed: bool) -> None:
        if changed:
            self._hub.ring_all()
        self._feed.pump(connection, changed=changed)

    def died(self, reason: str) -> None:
        self._hub.close(reason)
