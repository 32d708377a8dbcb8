"""The dispatcher's queues. It listens only to those that it found empty, so a busy worker costs no wake-ups."""

import time
from collections.abc import Iterable
from functools import partial

from alkstore_app.runtime.events import AutoResetEvent
from alkstore_app.runtime.procedures import NotYet
from alkstore_app.runtime.runtime import Runtime
from alkstore_domain.polling import PollBackoff
from alkstore_domain.ports.wakeups import Topic, WakeCallback
from alkstore_domain.units import SECOND
from alkstore_domain.worker import fetch_policy


class Sources:
    def __init__(self, runtime: Runtime, queues: Iterable[str], bell: AutoResetEvent) -> None:
        self._runtime = runtime
        self._wakeups = runtime.engine.wakeups
        self._bell = bell
        self._eager = PollBackoff(self._wakeups.first_poll_s)
        self._rota = tuple(fetch_policy.Source(queue, self._eager) for queue in queues)
        self._subscribed: dict[str, WakeCallback] = {}
        self._hints: set[tuple[str, bool]] = set()

    def current(self) -> fetch_policy.Rota:
        while self._hints:
            self._rota = fetch_policy.after_hint(self._rota, *self._hints.pop(), self._eager)
        return self._rota

    def found_work(self, claim: fetch_policy.Claim, suspects: int) -> None:
        self._rota = fetch_policy.after_work(self._rota, claim, suspects, self._eager)
        # A second success in a row, with no hint to explain it, means a backlog.
        if claim.source.hopeful and (ring := self._subscribed.pop(claim.source.queue, None)) is not None:
            self._wakeups.unsubscribe(ring)

    def found_nothing(self, claim: fetch_policy.Claim, look: NotYet) -> None:
        queue = claim.source.queue
        due_in_s = None if look.due_in is None else self._runtime.until_clock_may_move(look.due_in / SECOND)
        self._rota = fetch_policy.after_nothing(self._rota, claim, due_in_s, look.held_back, time.monotonic())
        if queue not in self._subscribed:
            self._subscribed[queue] = ring = partial(self._ring, queue)
            self._wakeups.subscribe((Topic("jobs", queue),), ring)
            self._hints.add((queue, False))  # a commit may have come between the look and the subscription

    def look_at_all(self) -> None:
        self._hints.update((source.queue, False) for source in self._rota)

    def close(self) -> None:
        while self._subscribed:
            self._wakeups.unsubscribe(self._subscribed.popitem()[1])

    def _ring(self, queue: str, named: bool) -> None:
        self._hints.add((queue, named))
        self._bell.ring()
