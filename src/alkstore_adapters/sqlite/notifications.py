"""Notifications on SQLite are short-lived rows, which each store's watcher reads once for all of its listeners."""

import sqlite3
import time
from typing import Any

from alkstore_adapters.common.catalog import Catalog, Statement
from alkstore_adapters.common.inboxes import Inboxes
from alkstore_adapters.common.port import SqlPort
from alkstore_domain.notifications import Notification
from alkstore_domain.ports.runner import ATOMIC, Op

_KEPT_ROWS = 10_000
# Real seconds, not the store's clock: what a row outlasts is a slow reader.
_KEPT_S = 60


class SqliteNotifier(SqlPort):
    def send(self, notification: Notification) -> Op[None]:
        now = int(time.time())
        yield ATOMIC
        ((newest,),) = yield self._sql["notify"](
            channel=notification.channel, payload=notification.payload, sent_at=now
        )
        yield self._sql["prune_some_notifications"](through=newest - _KEPT_ROWS, before=now - _KEPT_S)

    def prune(self) -> Op[None]:
        before = int(time.time()) - _KEPT_S
        if (yield self._sql["any_old_notifications"](before=before)):
            yield self._sql["prune_notifications"](before=before)


class Feed:
    """For the watcher's thread."""

    def __init__(self, sql: Catalog, inboxes: Inboxes) -> None:
        self._sql = sql
        self._inboxes = inboxes
        self._delivered = 0

    def pump(self, connection: sqlite3.Connection, *, changed: bool) -> None:
        inboxes = self._inboxes
        if not inboxes.arrivals() and not (changed and inboxes.any_live()):
            return
        ((newest,),) = _fetch(connection, self._sql["last_notification"]())
        while inboxes.any_live() and self._delivered < newest:
            self._deliver_page(connection, newest)
        self._delivered = newest
        inboxes.admit()

    def _deliver_page(self, connection: sqlite3.Connection, newest: int) -> None:
        rows = _fetch(connection, self._sql["read_notifications"](after=self._delivered, through=newest))
        last = rows[-1][0] if rows else newest
        if len(rows) != last - self._delivered:  # committed ids have no gaps, so these were pruned unread
            self._inboxes.missed()
        for _, channel, payload in rows:
            self._inboxes.deliver(channel, payload)
        self._delivered = last


def _fetch(connection: sqlite3.Connection, statement: Statement) -> list[Any]:
    return connection.execute(*statement.bind("?")).fetchall()
