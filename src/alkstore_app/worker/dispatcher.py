"""The loop that claims jobs and writes their outcomes, as the domain's step function directs.

It has a thread of its own, so a handler that blocks the event loop cannot leave a claim half made.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from alkstore_app import chance
from alkstore_app.bells import Bell
from alkstore_app.flows import NotYet, Stop
from alkstore_app.renewer import Kept
from alkstore_app.services.claiming import try_claim
from alkstore_app.services.settling import settle_unlocked
from alkstore_app.shells import Shell
from alkstore_app.tasks.attempts import JobAttempt
from alkstore_app.tasks.registry import Registry
from alkstore_app.tasks.reporting import report
from alkstore_app.worker.hands import Hands
from alkstore_app.worker.options import WorkerOptions
from alkstore_app.worker.outages import Outage
from alkstore_app.worker.sources import Sources
from alkstore_domain import transitions, worker
from alkstore_domain.claiming import plan_claim
from alkstore_domain.errors import DatabaseError
from alkstore_domain.jobs import Hold, JobRow
from alkstore_domain.operations import Fate, fate
from alkstore_domain.ports.jobs import Written
from alkstore_domain.ports.running import ATOMIC, Op
from alkstore_domain.results import accepted
from alkstore_domain.tasks import Ending
from alkstore_domain.transitions import Outcome

_RETRY_DEFERRED_S = 0.1
_STALLED_AFTER_S = 10.0
_CHECK_CONSUMERS_S = 0.02


class Held(NamedTuple):
    attempt: JobAttempt
    kept: Kept


class Finished(NamedTuple):
    attempt: JobAttempt
    ending: Ending
    outcome: Outcome


class Dispatcher:
    def __init__(
        self, registry: Registry, shell: Shell, hands: Hands, options: WorkerOptions, stop: Stop, worker_id: str
    ) -> None:
        # From a job's claim until its outcome is written.
        self.held: dict[Hold, Held] = {}
        self.bell = Bell()
        self.totals: Counter[tuple[str, Fate]] = Counter()
        self._turned_at = time.monotonic()
        self._worker_id = worker_id
        self._registry = registry
        self._shell = shell
        self._hands = hands
        self._options = options
        self._stop = stop
        self._sources = Sources(shell, options.queues, self.bell)
        self._outage = Outage("the worker")
        self._arriving: deque[Finished] = deque()
        self._unwritten: list[Finished] = []
        # Outcomes whose rows are in their handlers' open transactions.
        self._deferred: list[Finished] = []
        self._retry_deferred_at = 0.0
        self._on_trial: tuple[Hold, float] | None = None
        self._looked_since_quiet = False

    @property
    def running(self) -> int:
        return len(self.held) - len(self._arriving) - len(self._unwritten) - len(self._deferred)

    @property
    def is_healthy(self) -> bool:
        return not self._outage.is_on and time.monotonic() - self._turned_at < _STALLED_AFTER_S

    def finished(self, attempt: JobAttempt, ending: Ending) -> None:
        """For any thread."""
        self._arriving.append(Finished(attempt, ending, attempt.outcome(ending)))
        self.bell.ring()

    def run(self, others_are_quiet: Callable[[], bool]) -> None:
        """Until the worker is stopping and holds nothing, or a burst has run out of work."""
        try:
            while self.held or self._arriving or not self._stop.is_set():
                try:
                    if not self._turn(others_are_quiet):
                        return
                    self._outage.over()
                except DatabaseError as error:
                    time.sleep(self._outage.failed(error))
        finally:
            self._sources.close()
            for held in self.held.copy().values():
                self._shell.renewer.drop(held.kept)

    def _turn(self, others_are_quiet: Callable[[], bool]) -> bool:
        self._shell.engine.check_open()
        self._turned_at = now = time.monotonic()
        self._collect(now)
        busy = len(self.held) - len(self._unwritten) - len(self._deferred)
        step = worker.step(
            self._sources.current(),
            now,
            free=0 if self._stop.is_set() else self._options.concurrency - busy,
            finished=len(self._unwritten),
            trial_until=self._on_trial[1] if self._on_trial else 0.0,
        )
        if step.write or step.claim:
            self._work(step.claim)
        elif self._options.burst and not self.held and worker.is_drained(self._sources.current(), now):
            return self._one_last_look(others_are_quiet)
        else:
            self.bell.wait(self._shell.until_clock_may_move(min(step.rest_s, self._retry_in_s(now))))
        return True

    def _collect(self, now: float) -> None:
        while self._arriving:
            self._unwritten.append(self._arriving.popleft())
        if self._deferred and now >= self._retry_deferred_at:
            self._unwritten += self._deferred
            self._deferred = []

    def _retry_in_s(self, now: float) -> float:
        return self._retry_deferred_at - now if self._deferred else float("inf")

    def _one_last_look(self, others_are_quiet: Callable[[], bool]) -> bool:
        """The last handler to finish may have enqueued something. Returns whether to go on."""
        if self._looked_since_quiet:
            return False
        self._looked_since_quiet = others_are_quiet()
        if self._looked_since_quiet:
            self._sources.look_at_all()
        else:
            self.bell.wait(_CHECK_CONSUMERS_S)
        return True

    def _work(self, claim: worker.Claim | None) -> None:
        written, found, suspects = self._shell.run(self._write_and_claim(claim))
        self._record(written)
        if claim is None:
            return
        if isinstance(found, NotYet):
            self._sources.found_nothing(claim, found)
        else:
            self._sources.found_work(claim, suspects)
            self._start(found)

    def _write_and_claim(self, claim: worker.Claim | None) -> Op[tuple[Written, Sequence[JobRow] | NotYet, int]]:
        ports = self._shell.ports
        written = Written(set(), set())
        if self._unwritten:
            if claim is not None:
                yield ATOMIC
            written = yield from settle_unlocked(ports, [finished.outcome for finished in self._unwritten])
        if claim is None:
            return written, NotYet(), 0
        plan = accepted(
            plan_claim(claim.source.queue, claim.n, self._worker_id, chance.new_token(), claim.suspects_too)
        )
        found = yield from try_claim(ports, plan, claim.source.hopeful, self.held)
        if isinstance(found, NotYet):
            return written, found, 0
        jobs, surplus = worker.one_suspect_at_a_time(found)
        if surplus:
            yield from settle_unlocked(ports, [accepted(transitions.give_back(job)) for job in surplus])
        return written, jobs, len(surplus) + (claim.source.has_suspects and worker.is_suspect(jobs[0]))

    def _record(self, written: Written) -> None:
        outcomes, self._unwritten = self._unwritten, []
        for finished in outcomes:
            hold = finished.attempt.hold
            if hold in written.deferred:
                self._deferred.append(finished)
                self._retry_deferred_at = time.monotonic() + _RETRY_DEFERRED_S
                continue
            if (held := self.held.pop(hold, None)) is not None:
                self._shell.renewer.drop(held.kept)
            if self._on_trial is not None and self._on_trial[0] == hold:
                self._on_trial = None
                self._sources.look_at_all()
            is_written = hold in written.done
            self._count(finished, is_written)
            report(*finished, held=is_written)

    def _count(self, finished: Finished, is_written: bool) -> None:
        if not is_written and finished.attempt.acked:  # by its handler, in the user's transaction
            self.totals[finished.attempt.row.queue, "done"] += 1
        elif is_written and (end := fate(finished.outcome)) is not None:
            self.totals[finished.attempt.row.queue, end] += 1

    def _start(self, jobs: Sequence[JobRow]) -> None:
        self._looked_since_quiet = False
        attempts = [self.adopt(job) for job in jobs]
        for job in filter(worker.is_suspect, jobs):
            self._on_trial = job.hold, time.monotonic() + worker.trial_s(job)
        self._hands.start(attempts, self.finished)

    def adopt(self, job: JobRow) -> JobAttempt:
        attempt = JobAttempt(self._registry, job)
        self.held[attempt.hold] = Held(attempt, self._shell.renewer.keep(job, attempt.lost))
        return attempt
