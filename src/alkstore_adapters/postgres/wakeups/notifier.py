"""Sending wake-up hints. Every commit that notifies takes one lock for the whole server, so we send few."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress

import psycopg

from alkstore_adapters.common.catalog import Catalog, Style
from alkstore_adapters.common.scripts import Script
from alkstore_domain.ports.wakeups import Topic

# After a hint, a store sends no other for that topic for this long. Woken waiters look again once it is over.
QUIET_S = 0.01
# The same for a topic so busy that its last quiet spell held a hint back. It ends at a woken waiter's second look.
_BUSY_QUIET_S = 4 * QUIET_S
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
        self._quiet_until: dict[Topic, float] = {}
        self._held_back: set[Topic] = set()

    def in_transaction(self, topics: Iterable[Topic], style: Style) -> Script[None]:
        """For a caller's transaction, whose commit we do not see."""
        for topic in topics if self._enabled else ():
            yield self._sql["notify"](channel=channel(self._schema, topic), payload="").bind(style)

    def after_commit(self, topics: Iterable[Topic]) -> Script[None]:
        """For our own. A transaction that only notifies is not flushed to disk, so it holds the lock briefly."""
        now = time.monotonic()
        due = [topic for topic in topics if self._take_turn(topic, now)]
        if due:
            with suppress(psycopg.Error):  # the write is committed, and a poll will find it
                yield from self.in_transaction(due, "$n")

    def _take_turn(self, topic: Topic, now: float) -> bool:
        quiet_until = self._quiet_until.get(topic, now)
        if now < quiet_until:
            self._held_back.add(topic)
            return False
        is_busy = topic in self._held_back and now < quiet_until + QUIET_S
        self._held_back.discard(topic)
        if len(self._quiet_until) > _TOPICS_REMEMBERED:
            self._quiet_until, self._held_back = {}, set()
        self._quiet_until[topic] = now + (_BUSY_QUIET_S if is_busy else QUIET_S)
        return True
