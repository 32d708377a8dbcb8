"""The loop that claims jobs and writes their transitions, as the domain's fetch policy directs.

It has a thread of its own, so a handler that blocks the event loop cannot leave a claim half made.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from alkstore_app.execution.attempt import Completion, JobAttempt
from alkstore_app.runtime import entropy
from alkstore_app.runtime.events import AutoResetEvent, Stop
from alkstore_app.runtime.loggers import worker_log as log
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.procedures import NotYet
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.jobs.claim import try_claim, unclaim_all
from alkstore_app.services.jobs.complete import ack_and_claim, complete_skip_locked, write_or_fail
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.completions import Completions, LastClaim
from alkstore_app.worker.hooks import HookCall, hook_calls
from alkstore_app.worker.options import WorkerOptions
from alkstore_app.worker.outbox_attempt import attempt_at
from alkstore_app.worker.poller import QueuePoller
from alkstore_app.worker.pool import HandlerPool
from alkstore_domain.errors import DatabaseError
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.jobs.transitions import Transition, are_simple_acks
from alkstore_domain.monitoring.records import AttemptOutcome, attempt_outcome
from alkstore_domain.monitoring.task_stats import TaskTally
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.fetch_policy import STALLED_AFTER_S, Fetch
from alkstore_domain.worker.outcomes import HandlerResult

_CHECK_CONSUMERS_S = 0.02


class Dispatcher:
    def __init__(
        self,
        registry: Registry,
        runtime: Runtime,
        pool: HandlerPool,
        options: WorkerOptions,
        stop: Stop,
        worker_id: str,
        jobs_left: Callable[[int], int],
    ) -> None:
        """`jobs_left` is told how many jobs have started, and says how many more may."""
        # A job is held from its claim until its transition is written.
        self.held: dict[ClaimKey, JobAttempt] = {}
        self.event = AutoResetEvent()
        self.totals: defaultdict[tuple[str, AttemptOutcome], int] = defaultdict(int)
        self.tallies: defaultdict[str, TaskTally] = defaultdict(TaskTally)
        self._started = 0
        self._jobs_left = jobs_left
        self._turned_at = time.monotonic()
        self._worker_id = worker_id
        self._registry = registry
        self._runtime = runtime
        self._pool = pool
        self._options = options
        self._stop = stop
        self._poller = QueuePoller(runtime, options.queues, self.event)
        self._outage = OutageBackoff("the worker")
        self._completions = Completions()
        self._failing_queues: set[str] = set()
        self._last_claim = LastClaim()
        # Each takes a slot, so that a slow `on_failure` slows the claims and its calls do not pile up.
        self.hook_calls: set[HookCall] = set()

    @property
    def running(self) -> int:
        return len(self.held) - len(self._completions) + len(self.hook_calls)

    @property
    def _is_busy(self) -> bool:
        return bool(self.held or self.hook_calls)

    @property
    def problem(self) -> str | None:
        """Why the worker is unhealthy, if it is. Any thread may call it."""
        if (outage := self._outage.problem) is not None:
            return outage
        if (stalled_s := self._completions.stalled_s()) >= STALLED_AFTER_S:
            return f"it has written no outcome for {stalled_s:.0f} s, and holds {len(self._completions)} to write"
        if (silent_s := time.monotonic() - self._turned_at) >= STALLED_AFTER_S:
            return f"its dispatcher has been in one call for {silent_s:.0f} s"
        return None

    def adopt(self, job: JobRow) -> JobAttempt:
        attempt = attempt_at(self._registry, job, self._runtime.renewer)
        self.held[attempt.claim_key] = attempt
        return attempt

    def finished(self, attempt: JobAttempt, ended: HandlerResult) -> None:
        """Any thread may call it."""
        self._completions.add(attempt.completion(ended))
        self._last_claim.finished(attempt)
        self.event.set()

    def run(self, consumers_are_idle: Callable[[], bool]) -> None:
        """Run until the worker is stopping and holds nothing, or a burst has run out of work."""
        try:
            self._turn_while(lambda: not self._stop.is_set(), consumers_are_idle)
            # Only this thread knows that no claim is under way.
            log.info("worker %s has stopped claiming", self._worker_id)
            self._turn_while(lambda: self._is_busy, consumers_are_idle)
        finally:
            self._poller.close()
            for attempt in self.held.copy().values():
                attempt.stop_renewing()

    def _turn_while(self, condition: Callable[[], bool], consumers_are_idle: Callable[[], bool]) -> None:
        while condition():
            try:
                if not self._turn(consumers_are_idle):
                    return
            except DatabaseError as error:
                time.sleep(self._outage.failed(error))

    def _turn(self, consumers_are_idle: Callable[[], bool]) -> bool:
        """Returns whether to go on."""
        self._runtime.engine.check_open()
        self._turned_at = now = time.monotonic()
        completions, poller = self._completions, self._poller
        if completions.has_failed_due(now):
            self._write_alone()
            if completions.has_failed_due(now):
                return True
        self._last_claim.linger(self._options.concurrency)
        batch = completions.next_batch(now)
        # A job whose write failed keeps its slot, or a worker that can write nothing would run the whole queue.
        busy = len(self.held) + len(self.hook_calls) - len(batch) - completions.locked_count()
        free = 0 if self._stop.is_set() else min(self._options.concurrency - busy, self._jobs_left(self._started))
        may_exit = self._options.burst and not self._is_busy
        action = fetch_policy.next_action(poller.current(), now, free=free, finished=len(batch), may_exit=may_exit)
        match action.kind:
            case "work":
                self._work(batch, action.fetch)
            case "survey":
                poller.survey()
                self._record([], BatchResult(set(), set()))  # this ends an outage
            case "confirm idle" if consumers_are_idle():
                poller.state = fetch_policy.confirm_idle(poller.state)
            case "confirm idle":
                self.event.wait(_CHECK_CONSUMERS_S)
            case "wait" if self._is_busy or not self._stop.is_set():
                self.event.wait(self._runtime.until_clock_may_move(min(action.wait_s, completions.retry_in_s(now))))
        return action.kind != "exit"

    def _work(self, batch: list[Completion], fetch: Fetch | None) -> None:
        began = time.monotonic()
        try:
            written, found = self._runtime.run(self._write_and_claim([each.transition for each in batch], fetch))
        except DatabaseError:
            self._completions.remove_batch(batch)
            self._completions.failed.extend(batch)
            if fetch is not None and not batch:  # the other queues get their turns before this one's next try
                self._failing_queues.add(fetch.poll.queue)
                self._poller.found_nothing(fetch, NotYet(0, blocked=True))
            raise
        commit_s = time.monotonic() - began
        self._completions.remove_batch(batch)
        if fetch is not None and found is not None:
            self._failing_queues.discard(fetch.poll.queue)
        self._record(batch, written)
        batch.clear()  # or the garbage collector would scan these jobs again while the next ones start
        if fetch is None:
            return
        if found is None:  # the fast claim took nothing, so a whole one finds out why
            self._work([], fetch._replace(poll=fetch.poll._replace(expect_work=False)))
        elif isinstance(found, NotYet):
            self._poller.found_nothing(fetch, found)
        else:
            claimed, to_start = found
            self._poller.found_jobs(fetch, claimed)
            self._started += len(to_start)
            attempts = list(map(self.adopt, to_start))
            self._last_claim = LastClaim(attempts, commit_s)
            self._pool.start(attempts, self.finished)

    def _write_and_claim(
        self, changes: list[Transition], fetch: Fetch | None
    ) -> Op[tuple[BatchResult, tuple[Sequence[JobRow], Sequence[JobRow]] | NotYet | None]]:
        """Returns what was written, and the jobs that were claimed with those of them to start."""
        ports, written = self._runtime.ports, BatchResult(set(), set())
        if fetch is None:
            return (yield from complete_skip_locked(ports, changes)), None
        request = ClaimRequest(fetch.poll.queue, fetch.n, self._worker_id, entropy.new_token(), fetch.skip_rescued)
        claimed: list[JobRow] | NotYet
        if changes and fetch.poll.expect_work and are_simple_acks(changes):
            written, claimed = yield from ack_and_claim(ports, changes, request)
            if not claimed:
                return written, None
        else:
            if changes:
                yield ATOMIC
                written = yield from complete_skip_locked(ports, changes)
            claimed = yield from try_claim(ports, request, fetch.poll.expect_work, self.held)
            if isinstance(claimed, NotYet):
                return written, claimed
        to_start, surplus = fetch_policy.split_claimed(claimed)
        if surplus:
            yield from unclaim_all(ports, surplus)
        return written, (claimed, to_start)

    def _write_alone(self) -> None:
        completion, ports = self._completions.failed[0], self._runtime.ports
        try:
            writing = write_or_fail(lambda transition: complete_skip_locked(ports, [transition]), completion.transition)
            transition, written = self._runtime.drive(writing)
        except DatabaseError as error:
            self._completions.failed_again(self._outage.failed(error))
            return
        self._completions.failed.popleft()
        self._record([completion if written.skipped else completion.as_written(transition)], written)

    def _record(self, batch: list[Completion], written: BatchResult) -> None:
        if not self._completions.failed and not self._failing_queues:
            self._outage.over()
        if len(batch) > len(written.skipped):
            self._completions.written()
        applied, skipped = written
        for completion in batch:
            attempt, _, transition = completion
            key, row = attempt.claim_key, attempt.row
            if not (held := key in applied) and key in skipped:
                self._completions.locked(completion)
                continue
            self.held.pop(key, None)
            outcome = attempt_outcome(transition) if held else "done" if attempt.acked else None
            if outcome is not None:
                self.totals[row.queue, outcome] += 1
                if attempt.known_task is not None:
                    self.tallies[attempt.known_task].add(outcome, (row.claimed_at or 0) - row.due_since, attempt.run_s)
            completion.finish(held=held)
            if outcome != "done" or attempt.on_end is not None:
                calls = list(hook_calls(self._registry, completion, held=held))
                self.hook_calls.update(calls)
                self._pool.start(calls, self._hook_returned)
        self._poller.state = fetch_policy.after_written(self._poller.state, self.held)

    def _hook_returned(self, call: HookCall, _: HandlerResult) -> None:
        self.hook_calls.discard(call)
        self.event.set()
