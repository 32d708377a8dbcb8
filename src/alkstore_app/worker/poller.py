"""The dispatcher's `FetchState`, fed by wake-ups. Only an empty queue is subscribed to, since wake-ups cost time."""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from alkstore_app.runtime.events import AutoResetEvent
from alkstore_app.runtime.procedures import NotYet
from alkstore_app.runtime.runtime import Runtime
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.ports.wakeups import Topic, WakeCallback
from alkstore_domain.units import SECOND
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.fetch_policy import Fetch, FetchState


class QueuePoller:
    def __init__(self, runtime: Runtime, queues: Iterable[str], event: AutoResetEvent) -> None:
        self._runtime = runtime
        self._wakeups = runtime.engine.wakeups
        self._event = event
        self.state = fetch_policy.initial(queues, self._wakeups.first_poll_s)
        self._subscribed: dict[str, WakeCallback] = {}
        self._woken: set[tuple[str, bool]] = set()

    def current(self) -> FetchState:
        while self._woken:
            self.state = fetch_policy.after_wakeup(self.state, *self._woken.pop())
        return self.state

    def found_jobs(self, fetch: Fetch, claimed: Sequence[JobRow]) -> None:
        self.state = fetch_policy.after_jobs(self.state, fetch, claimed, time.monotonic())
        # Two claims in a row that find jobs mean a backlog, which needs no wake-ups.
        if fetch.poll.expect_work and (wake := self._subscribed.pop(fetch.poll.queue, None)) is not None:
            self._wakeups.unsubscribe(wake)

    def found_nothing(self, fetch: Fetch, found: NotYet) -> None:
        queue = fetch.poll.queue
        due_in_s = None if found.due_in is None else self._runtime.until_clock_may_move(found.due_in / SECOND)
        self.state = fetch_policy.after_nothing(self.state, fetch, due_in_s, found.blocked, time.monotonic())
        if queue not in self._subscribed:
            self._subscribed[queue] = wake = partial(self._wake, queue)
            self._wakeups.subscribe((Topic("jobs", queue),), wake)
            self._woken.add((queue, False))  # a commit may have come between the poll and the subscription

    def close(self) -> None:
        while self._subscribed:
            self._wakeups.unsubscribe(self._subscribed.popitem()[1])

    def _wake(self, queue: str, matched: bool) -> None:
        self._woken.add((queue, matched))
        self._event.set()
