"""The dispatcher's `FetchState`, fed by surveys and by one subscription to the wake-ups of all of its queues."""

import time
from collections.abc import Collection, Iterable, Sequence

from alkstore_app.runtime.events import AutoResetEvent
from alkstore_app.runtime.procedures import NotYet
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.jobs.survey import survey
from alkstore_domain.errors import DatabaseError
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import SECOND, Micros
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.fetch_policy import Fetch, FetchState


class QueuePoller:
    def __init__(self, runtime: Runtime, queues: Iterable[str], event: AutoResetEvent) -> None:
        self._runtime = runtime
        self._wakeups = runtime.engine.wakeups
        self._event = event
        self.state = fetch_policy.initial(queues, self._wakeups.first_poll_s)
        self._topics = frozenset(Topic("jobs", queue) for queue in self.state.served)
        # Wake-ups cost time, so a backlog goes without them, unless they can name another queue that has work.
        self._listens_in_backlog = len(self._topics) > 1 and self._wakeups.names_topics
        self._is_subscribed = False
        # `None` stands for a wake-up that named no queue.
        self._woken: set[str | None] = set()

    def current(self) -> FetchState:
        if not self._is_subscribed:
            self.state = fetch_policy.without_wakeups(self.state)
        while self._woken:
            self.state = fetch_policy.after_wakeup(self.state, self._woken.pop())
        return self.state

    def found_jobs(self, fetch: Fetch, claimed: Sequence[JobRow]) -> None:
        self.state = fetch_policy.after_jobs(self.state, fetch, claimed, time.monotonic())
        if fetch.poll.expect_work and not self._listens_in_backlog:
            self.close()

    def found_nothing(self, fetch: Fetch, found: NotYet) -> None:
        due_in_s = self._seconds(found.due_in)
        self.state = fetch_policy.after_nothing(self.state, fetch, due_in_s, found.blocked, time.monotonic())
        self._subscribe()

    def survey(self) -> None:
        runtime, due = self._runtime, fetch_policy.due_queues(self.state, time.monotonic())
        try:
            found = runtime.run(survey(runtime.ports, self.state.served.keys(), due))
        except DatabaseError:
            self.state = fetch_policy.after_failed_survey(self.state)
            raise
        self.state = fetch_policy.after_survey(self.state, found, self._seconds(found.due_in), time.monotonic())
        self._subscribe()

    def close(self) -> None:
        if self._is_subscribed:
            self._is_subscribed = False
            self._wakeups.unsubscribe(self._wake)

    def _subscribe(self) -> None:
        if self._is_subscribed:
            return
        if self._listens_in_backlog or not fetch_policy.due_queues(self.state, time.monotonic()):
            self._is_subscribed = True
            self._wakeups.subscribe(self._topics, self._wake)
            self._woken.add(None)  # a commit may have come between the poll and the subscription

    def _seconds(self, due_in: Micros | None) -> float | None:
        return None if due_in is None else self._runtime.until_clock_may_move(due_in / SECOND)

    def _wake(self, matched: Collection[Topic]) -> None:
        self._woken.update([topic.name for topic in matched] or [None])
        self._event.set()
