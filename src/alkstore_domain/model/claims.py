"""The model's claim. Eligibility and order are written twice, here and in SQL. The model test compares the two."""

import heapq
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile, groupby, islice, takewhile
from operator import attrgetter

from attrs import frozen
from rpds import HashTrieMap

from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.keys import UNIT_WEIGHT
from alkstore_domain.limits import concurrency, fairness, sequences
from alkstore_domain.limits.concurrency import Candidate
from alkstore_domain.limits.fairness import LOOKAHEAD, NO_KEY, ListKeys, Take, Turn
from alkstore_domain.model import storage
from alkstore_domain.model.state import State
from alkstore_domain.ports.runner import drive
from alkstore_domain.units import Micros
from alkstore_domain.workflows import waits


@frozen
class ClaimJobs:
    queue: str
    n: int
    worker_id: str | None = None
    skip_rescued: bool = False

    def apply(self, state: State, now: Micros) -> tuple[State, list[JobRow]]:
        if self.n <= 0:
            return state, []
        state = storage.end_overdue(state, self.queue, now)[0]
        if not (allowed := state.queue(self.queue).control.allowance(self.n, now)):
            return state, []
        claim = _Claim(self, recheck(storage.promote(state, self.queue, now), self.queue, now), now)
        jobs = claim.fairly(allowed) if claim.state.queue(self.queue).fair else claim.first(NO_KEY, None, allowed)
        queue = claim.state.queue(self.queue)
        control = queue.control.after_claims(len(jobs), now) if jobs else queue.control
        return claim.state.with_queue(self.queue, queue._replace(control=control)), jobs


def recheck(state: State, name: str, now: Micros) -> State:
    """It looks at every sequence and every waiting job, where the engines look only at those with a recheck."""
    return _wake_runs(_unblock_sequences(state, name, now), name, now)


def _wake_runs(state: State, name: str, now: Micros) -> State:
    for job_id, run in state.runs.items():
        if (job := state.jobs[job_id]).queue != name or (wait := job.wait) is None:
            continue
        awaited = _from_first_live(state, run.awaited)
        if waits.is_over(wait, has_signal=run.next_signal(wait.name) is not None, has_live_child=bool(awaited)):
            state = state.with_job(transitions.wake(job, now))
        elif wait.kind == "join":
            state = state.with_run(job_id, run._replace(awaited=awaited))
    return state


def _from_first_live(state: State, children: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dropwhile(lambda child: not state.is_live(child), children))


def _unblock_sequences(state: State, name: str, now: Micros) -> State:
    for key in state.queue(name).sequences:
        jobs, queue = state.sequence(name, key), state.queue(name)
        ids = tuple(job.id for job in jobs)
        state = state.with_queue(
            name, queue._replace(sequences=queue.sequences.insert(key, ids) if ids else queue.sequences.remove(key))
        )
        if jobs and sequences.may_start(jobs[0], _held_slots(state, name, key, now)):
            state = state.with_job(sequences.unblocked(jobs[0], now))
    return state


def _held_slots(state: State, queue: str, key: str, now: Micros) -> int:
    slots = state.queue(queue).held_slots
    return sum(slot.key == key and slot.held_until is not None and slot.held_until > now for slot in slots)


class _Claim:
    """One claim under way. `state` has the jobs that it has taken so far."""

    def __init__(self, command: ClaimJobs, state: State, now: Micros) -> None:
        self._command, self._name, self._now = command, command.queue, now
        # Entries that no longer count are dropped from the tops of the heaps, so that later claims need not pass them.
        queue = state.queue(self._name)
        tops = {stop: top for stop, jobs in queue.fair.items() if (top := state.first(jobs)[1]) is not None}
        queue = queue._replace(ready=state.first(queue.ready)[1], fair=HashTrieMap(tops))
        self.state = state._replace(counter=state.counter + 1).with_queue(self._name, queue)

    def first(self, key: str, priority: int | None, n: int) -> list[JobRow]:
        claimed = []
        for job in islice(filter(self._is_eligible, self._ready(key, priority)), n):
            claimed.append(
                job._replace(
                    phase="processing",
                    token=self.state.counter,
                    attempts=job.attempts + 1,
                    worker_id=self._command.worker_id,
                    claimed_at=self._now,
                    claim_expires_at=self._now + job.visibility_timeout,
                )
            )
            self.state = self.state.with_job(claimed[-1])
        return claimed

    def fairly(self, n: int) -> list[JobRow]:
        claimed: list[JobRow] = []
        unkeyed = (priority for priority, _ in groupby(self._ready(NO_KEY, None), attrgetter("priority")))
        keyed = sorted({priority for priority, _ in self.state.queue(self._name).fair}, reverse=True)
        for priority, _ in groupby(heapq.merge(unkeyed, keyed, reverse=True)):
            turn = self.state.turns.get((self._name, priority)) or Turn()
            jobs, turn = drive(fairness.take_turns(turn, n - len(claimed)), partial(self._answer, priority))
            claimed += jobs
            if len(claimed) == n:
                self.state = self.state._replace(turns=self.state.turns.insert((self._name, priority), turn))
                break
            self.state = self.state._replace(turns=self.state.turns.discard((self._name, priority)))
        return claimed

    def _answer(self, priority: int, step: ListKeys | Take) -> object:
        if isinstance(step, Take):
            return {key: self.first(key, priority, count) for key, count in Counter(step.keys).items()}
        horizon = self.state.last_id if step.horizon is None else step.horizon
        keys = sorted([NO_KEY, *(key for each, key in self.state.queue(self._name).fair if each == priority)])
        later = (key for key in keys if step.after is None or key > step.after)
        heads = (
            next((job for job in self._ready(key, priority) if key == NO_KEY or job.id <= horizon), None)
            for key in later
        )
        listed = islice(filter(None, heads), LOOKAHEAD)
        return [(job.fair_key or NO_KEY, job.fair_weight or UNIT_WEIGHT) for job in listed], horizon

    def _ready(self, key: str, priority: int | None) -> Iterator[JobRow]:
        queue = self.state.queue(self._name)
        if priority is None:
            return self.state.in_order(queue.ready)
        jobs = self.state.in_order(queue.ready if key == NO_KEY else queue.fair.get((priority, key)))
        return (job for job in takewhile(lambda job: job.priority >= priority, jobs) if job.priority == priority)

    def _is_eligible(self, job: JobRow) -> bool:
        if self._command.skip_rescued and transitions.was_rescued(job):
            return False
        if (key := job.concurrency_key) is None:
            return True
        taken = sum(other.concurrency_key == key for other in self.state.running(self._name))
        taken += _held_slots(self.state, self._name, key, self._now)
        return bool(concurrency.admit([Candidate(job.id, key, job.concurrency_limit)], {key: taken}, 1).admitted)
