"""The loop that claims jobs and writes their outcomes, as the domain's step function directs.

It has a thread of its own, so a handler that blocks the event loop cannot leave a claim half made.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from alkstore_app.execution.attempt import JobAttempt
from alkstore_app.execution.log import report
from alkstore_app.runtime import entropy
from alkstore_app.runtime.events import AutoResetEvent
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.procedures import NotYet, Stop
from alkstore_app.runtime.renewer import Renewal
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.jobs.claim import try_claim
from alkstore_app.services.jobs.complete import settle_unlocked, write_or_fail
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.completions import Completion, Completions
from alkstore_app.worker.options import WorkerOptions
from alkstore_app.worker.poller import Sources
from alkstore_app.worker.pool import Hands
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import DatabaseError
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import claim_request
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.monitoring.records import AttemptOutcome, fate
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.outcomes import HandlerResult

_CHECK_CONSUMERS_S = 0.02


class Held(NamedTuple):
    attempt: JobAttempt
    kept: Renewal


class Dispatcher:
    def __init__(
        self, registry: Registry, runtime: Runtime, hands: Hands, options: WorkerOptions, stop: Stop, worker_id: str
    ) -> None:
        # From a job's claim until its outcome is written.
        self.held: dict[ClaimKey, Held] = {}
        self.bell = AutoResetEvent()
        self.totals: Counter[tuple[str, AttemptOutcome]] = Counter()
        self._turned_at = time.monotonic()
        self._worker_id = worker_id
        self._registry = registry
        self._runtime = runtime
        self._hands = hands
        self._options = options
        self._stop = stop
        self._sources = Sources(runtime, options.queues, self.bell)
        self._outage = OutageBackoff("the worker")
        self._completions = Completions()
        self._failing_queues: set[str] = set()
        self._on_trial: tuple[ClaimKey, float] | None = None
        self._looked_since_quiet = False

    @property
    def running(self) -> int:
        return len(self.held) - len(self._completions)

    @property
    def problem(self) -> str | None:
        """Why the worker is unhealthy, if it is. For any thread."""
        if (outage := self._outage.problem) is not None:
            return outage
        if (stalled_s := self._completions.stalled_s()) >= fetch_policy.STALLED_AFTER_S:
            return f"it has written no outcome for {stalled_s:.0f} s, and holds {len(self._completions)} to write"
        if (silent_s := time.monotonic() - self._turned_at) >= fetch_policy.STALLED_AFTER_S:
            return f"its dispatcher has been in one call for {silent_s:.0f} s"
        return None

    def finished(self, attempt: JobAttempt, ending: HandlerResult) -> None:
        """For any thread."""
        self._completions.add(Completion(attempt, ending, attempt.outcome(ending)))
        self.bell.ring()

    def run(self, others_are_quiet: Callable[[], bool]) -> None:
        """Until the worker is stopping and holds nothing, or a burst has run out of work."""
        try:
            while self.held or not self._stop.is_set():
                try:
                    if not self._turn(others_are_quiet):
                        return
                except DatabaseError as error:
                    time.sleep(self._outage.failed(error))
        finally:
            self._sources.close()
            for held in self.held.copy().values():
                self._runtime.renewer.drop(held.kept)

    def _turn(self, others_are_quiet: Callable[[], bool]) -> bool:
        self._runtime.engine.check_open()
        self._turned_at = now = time.monotonic()
        completions = self._completions
        if completions.has_failed_due(now):
            self._write_alone()
            if completions.has_failed_due(now):
                return True
        batch = completions.next_batch(now)
        # A job whose outcome failed keeps its slot, or a worker that can write nothing would run the whole queue.
        busy = len(self.held) - len(batch) - completions.locked_count()
        step = fetch_policy.step(
            self._sources.current(),
            now,
            free=0 if self._stop.is_set() else self._options.concurrency - busy,
            finished=len(batch),
            trial_until=self._on_trial[1] if self._on_trial else 0.0,
        )
        if step.write or step.claim:
            self._work(batch, step.claim)
        elif self._options.burst and not self.held and fetch_policy.is_drained(self._sources.current(), now):
            return self._one_last_look(others_are_quiet)
        elif self.held or not self._stop.is_set():
            self.bell.wait(self._runtime.until_clock_may_move(min(step.rest_s, completions.retry_in_s(now))))
        return True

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

    def _work(self, batch: list[Completion], claim: fetch_policy.Claim | None) -> None:
        try:
            written, found, suspects = self._runtime.run(self._write_and_claim(batch, claim))
        except DatabaseError:
            self._completions.remove_batch(batch)
            self._completions.failed.extend(batch)
            if claim is not None and not batch:  # the other queues get their turns before this one's next try
                self._failing_queues.add(claim.source.queue)
                self._sources.found_nothing(claim, NotYet(0, held_back=True))
            raise
        self._completions.remove_batch(batch)
        if claim is not None:
            self._failing_queues.discard(claim.source.queue)
        self._record(batch, written)
        if claim is None:
            return
        if isinstance(found, NotYet):
            self._sources.found_nothing(claim, found)
        else:
            self._sources.found_work(claim, suspects)
            self._start(found)

    def _write_alone(self) -> None:
        completion, ports = self._completions.failed[0], self._runtime.ports
        try:
            writing = write_or_fail(lambda outcome: settle_unlocked(ports, [outcome]), completion.outcome)
            outcome, written = self._runtime.drive(writing)
        except DatabaseError as error:
            self._completions.failed_again(self._outage.failed(error))
            return
        self._completions.failed.popleft()
        if outcome is not completion.outcome and not written.deferred:
            completion = Completion(completion.attempt, HandlerResult("unusable"), outcome)
        self._record([completion], written)

    def _write_and_claim(
        self, batch: list[Completion], claim: fetch_policy.Claim | None
    ) -> Op[tuple[BatchResult, Sequence[JobRow] | NotYet, int]]:
        ports = self._runtime.ports
        written = BatchResult(set(), set())
        if batch:
            if claim is not None:
                yield ATOMIC
            written = yield from settle_unlocked(ports, [completion.outcome for completion in batch])
        if claim is None:
            return written, NotYet(), 0
        plan = unwrap(
            claim_request(claim.source.queue, claim.n, self._worker_id, entropy.new_token(), claim.suspects_too)
        )
        found = yield from try_claim(ports, plan, claim.source.hopeful, self.held)
        if isinstance(found, NotYet):
            return written, found, 0
        jobs, surplus = fetch_policy.one_suspect_at_a_time(found)
        if surplus:
            yield from settle_unlocked(ports, [unwrap(transitions.give_back(job)) for job in surplus])
        return written, jobs, len(surplus) + (claim.source.has_suspects and fetch_policy.is_suspect(jobs[0]))

    def _record(self, batch: list[Completion], written: BatchResult) -> None:
        if not self._completions.failed and not self._failing_queues:
            self._outage.over()
        if len(batch) > len(written.deferred):
            self._completions.written()
        for finished in batch:
            hold = finished.attempt.hold
            if hold in written.deferred:
                self._completions.locked(finished)
                continue
            if (held := self.held.pop(hold, None)) is not None:
                self._runtime.renewer.drop(held.kept)
            if self._on_trial is not None and self._on_trial[0] == hold:
                self._on_trial = None
                self._sources.look_at_all()
            is_written = hold in written.done
            self._count(finished, is_written)
            report(*finished, held=is_written)

    def _count(self, finished: Completion, is_written: bool) -> None:
        if not is_written and finished.attempt.acked:  # by its handler, in the user's transaction
            self.totals[finished.attempt.row.queue, "done"] += 1
        elif is_written and (end := fate(finished.outcome)) is not None:
            self.totals[finished.attempt.row.queue, end] += 1

    def _start(self, jobs: Sequence[JobRow]) -> None:
        self._looked_since_quiet = False
        attempts = [self.adopt(job) for job in jobs]
        for job in filter(fetch_policy.is_suspect, jobs):
            self._on_trial = job.hold, time.monotonic() + fetch_policy.trial_s(job)
        self._hands.start(attempts, self.finished)

    def adopt(self, job: JobRow) -> JobAttempt:
        attempt = JobAttempt(self._registry, job)
        self.held[attempt.hold] = Held(attempt, self._runtime.renewer.keep(job, attempt.lost))
        return attempt
