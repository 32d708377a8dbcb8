"""Sending wake-up hints. Every commit that notifies takes one lock for the whole server, so we send few."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress

import psycopg

from alkstore_adapters.common.catalog import Catalog, Style
from alkstore_adapters.common.scripts import Script
from alkstore_domain.ports.waking import Topic

# After a hint, a store sends no other for that topic for this long. Woken waiters look again once it is over.
QUIET_S = 0.01
_TOPICS_REMEMBERED = 1024


def channel(schema: str, topic: Topic) -> str:
    """Pinned, since every version must agree on it. A channel stops at 63 bytes, and our names don't."""
    digest = hashlib.sha256("\0".join((schema, *topic)).encode()).hexdigest()
    return f"alkstore_{digest[:32]}"


class Hints:
    def __init__(self, sql: Catalog, schema: str, *, enabled: bool) -> None:
        self._sql = sql
        self._schema = schema
        self._enabled = enabled
        self._sent_at: dict[Topic, float] = {}

    def in_transaction(self, topics: Iterable[Topic], style: Style) -> Script[None]:
        """For a caller's transaction, whose commit we do not see."""
        for topic in topics if self._enabled else ():
            yield self._sql["notify"](channel=channel(self._schema, topic), payload="").bind(style)

    def after_commit(self, topics: Iterable[Topic]) -> Script[None]:
        """For our own. A transaction that only notifies is not flushed to disk, so it holds the lock briefly."""
        now = time.monotonic()
        due = [topic for topic in topics if now - self._sent_at.get(topic, -QUIET_S) >= QUIET_S]
        if due:
            if len(self._sent_at) > _TOPICS_REMEMBERED:
                self._sent_at = {}
            self._sent_at.update(dict.fromkeys(due, now))
            with suppress(psycopg.Error):  # the write is committed, and a poll will find it
                yield from self.in_transaction(due, "$n")
