"""The dispatcher's queues. It listens only to those that it found empty, so a busy worker costs no wake-ups."""

import time
from collections.abc import Iterable
from functools import partial

from alkstore_app.bells import Bell
from alkstore_app.flows import NotYet
from alkstore_app.shells import Shell
from alkstore_domain import worker
from alkstore_domain.pacing import Pace
from alkstore_domain.ports.waking import Ring, Topic
from alkstore_domain.timing import SECOND


class Sources:
    def __init__(self, shell: Shell, queues: Iterable[str], bell: Bell) -> None:
        self._shell = shell
        self._wakeups = shell.engine.wakeups
        self._bell = bell
        self._eager = Pace(self._wakeups.first_poll_s)
        self._rota = tuple(worker.Source(queue, self._eager) for queue in queues)
        self._subscribed: dict[str, Ring] = {}
        self._hints: set[tuple[str, bool]] = set()

    def current(self) -> worker.Rota:
        while self._hints:
            self._rota = worker.after_hint(self._rota, *self._hints.pop(), self._eager)
        return self._rota

    def found_work(self, claim: worker.Claim, suspects: int) -> None:
        self._rota = worker.after_work(self._rota, claim, suspects, self._eager)
        # A second success in a row, with no hint to explain it, means a backlog.
        if claim.source.hopeful and (ring := self._subscribed.pop(claim.source.queue, None)) is not None:
            self._wakeups.unsubscribe(ring)

    def found_nothing(self, claim: worker.Claim, look: NotYet) -> None:
        queue = claim.source.queue
        due_in_s = None if look.due_in is None else self._shell.until_clock_may_move(look.due_in / SECOND)
        self._rota = worker.after_nothing(self._rota, claim, due_in_s, look.held_back, time.monotonic())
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
