"""Sends wake-ups. A commit that notifies takes one lock for the whole server, so we send few."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress

import psycopg

from alkstore_adapters.common.execution import Request, SqlProgram
from alkstore_adapters.common.queries import Query, Style
from alkstore_domain.ports.wakeups import Topic

# NOTIFY is debounced for each topic: for 10 ms normally, and for 40 ms if the last window suppressed one. A woken
# waiter polls again after 10 ms and after 40 ms (see `PollBackoff`), so it finds the jobs whose NOTIFY was suppressed.
DEBOUNCE_S = 0.01
_BUSY_DEBOUNCE_S = 4 * DEBOUNCE_S
_MAX_TOPICS = 1024


def channel(schema: str, topic: Topic) -> str:
    """Every version must compute the same name. It is a hash because Postgres cuts a channel's name at 63 bytes."""
    digest = hashlib.sha256("\0".join((schema, *topic)).encode()).hexdigest()
    return f"alkstore_{digest[:32]}"


def results_lock(schema: str) -> int:
    """An advisory lock that listeners share while they wait for results. Only then does a deleting ack notify."""
    return int(channel(schema, Topic("results", ""))[-15:], 16)


class WakeNotifier:
    def __init__(self, notify: Query, schema: str, *, enabled: bool) -> None:
        self._notify = notify
        self._schema = schema
        self._enabled = enabled
        self._window_ends: dict[Topic, float] = {}
        self._suppressed: set[Topic] = set()

    def in_transaction(self, topics: Iterable[Topic], style: Style) -> SqlProgram[None]:
        """For a caller's transaction, whose commit we do not see."""
        for topic in topics if self._enabled else ():
            yield self._notify(channel=channel(self._schema, topic), payload="").bind(style)

    def after_commit(self, topics: Iterable[Topic]) -> Iterable[Request]:
        """For our own transactions. A separate NOTIFY waits for no disk flush, so it holds the lock only briefly."""
        now = time.monotonic()
        due = [topic for topic in topics if self._should_send(topic, now)]
        return self._send_or_give_up(due) if due else ()

    def _send_or_give_up(self, topics: Iterable[Topic]) -> SqlProgram[None]:
        with suppress(psycopg.Error):  # the write is committed, and a poll will find it
            yield from self.in_transaction(topics, "$n")

    def _should_send(self, topic: Topic, now: float) -> bool:
        window_end = self._window_ends.get(topic, now)
        if now < window_end:
            self._suppressed.add(topic)
            return False
        is_busy = topic in self._suppressed and now < window_end + DEBOUNCE_S
        self._suppressed.discard(topic)
        if len(self._window_ends) > _MAX_TOPICS:
            self._window_ends, self._suppressed = {}, set()
        self._window_ends[topic] = now + (_BUSY_DEBOUNCE_S if is_busy else DEBOUNCE_S)
        return True
