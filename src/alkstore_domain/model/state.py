"""Everything that a store holds, as one immutable value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

from rpds import HashTrieMap

from alkstore_domain.jobs.claim import claim_order
from alkstore_domain.jobs.job import ENDED, JobRow, JobState
from alkstore_domain.limits import sequences
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.limits.fairness import Turn
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateState
from alkstore_domain.model import heap
from alkstore_domain.model.heap import Heap
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.streams import EventRow
from alkstore_domain.units import Micros
from alkstore_domain.workflows.steps import ChildOutcome, StepRow
from alkstore_domain.workflows.waits import Signal

T_co = TypeVar("T_co", covariant=True)


class QueueState(NamedTuple):
    """One queue. An entry in its heaps counts only while it holds the job's current row."""

    ready: Heap = None
    scheduled: Heap = None
    leases: Heap = None
    expiries: Heap = None
    control: QueueControl = UNRESTRICTED
    # Slots of jobs that were deleted while they ran.
    held_slots: tuple[KeyRecheck, ...] = ()
    # The ready jobs that have a fair key, by priority and key.
    fair: HashTrieMap[tuple[int, str], Heap] = HashTrieMap()
    # The ids of the jobs that have ever joined each sequence, until a claim finds that they have left.
    sequences: HashTrieMap[str, tuple[int, ...]] = HashTrieMap()


class StreamState(NamedTuple):
    head: int = 0
    events: tuple[EventRow, ...] = ()
    offsets: HashTrieMap[str, int] = HashTrieMap()


class HeldLock(NamedTuple):
    fence: int
    expires_at: Micros


class SentSignal(NamedTuple):
    name: str
    key: str | None
    signal: Signal
    # The number of the call that received it.
    read_by: int | None = None


class RunState(NamedTuple):
    """What is stored with a workflow's job, and deleted with it."""

    steps: HashTrieMap[int, StepRow] = HashTrieMap()
    # The number of the call whose failure killed the job.
    fatal_step: int | None = None
    signals: tuple[SentSignal, ...] = ()
    outcomes: HashTrieMap[int, ChildOutcome] = HashTrieMap()
    # The children that its latest join has yet to see end, by id.
    awaited: tuple[int, ...] = ()

    def in_order(self) -> list[StepRow]:
        return sorted(self.steps.values())

    def next_signal(self, name: str) -> Signal | None:
        return next((sent.signal for sent in self.signals if sent.name == name and sent.read_by is None), None)


class State(NamedTuple):
    jobs: HashTrieMap[int, JobRow] = HashTrieMap()
    queues: HashTrieMap[str, QueueState] = HashTrieMap()
    runs: HashTrieMap[int, RunState] = HashTrieMap()
    rates: HashTrieMap[str, RateState] = HashTrieMap()
    streams: HashTrieMap[str, StreamState] = HashTrieMap()
    locks: HashTrieMap[str, HeldLock] = HashTrieMap()
    schedules: HashTrieMap[str, ScheduleRow] = HashTrieMap()
    # One claimer's position among the fair keys, by queue and priority. A rollback does not move it back.
    turns: HashTrieMap[tuple[str, int], Turn] = HashTrieMap()
    last_id: int = 0
    # Tokens and fences are drawn from it.
    counter: int = 0

    def queue(self, name: str) -> QueueState:
        return self.queues.get(name) or _NO_QUEUE

    def with_queue(self, name: str, queue: QueueState) -> State:
        return self._replace(queues=self.queues.insert(name, queue))

    def with_job(self, job: JobRow) -> State:
        ready, scheduled, leases, expiries, control, held_slots, fair, by_key = self.queue(job.queue)
        if job.phase == "ready":
            ready = heap.push(ready, _Entry(claim_order(job), job))
        elif job.phase == "scheduled":
            scheduled = heap.push(scheduled, _Entry(job.run_at, job))
        elif job.phase == "processing":
            leases = heap.push(leases, _Entry(job.claim_expires_at, job))
        elif job.phase == "parked" and job.fair_key is not None and not job.blocked:
            stop = job.priority, job.fair_key
            fair = fair.insert(stop, heap.push(fair.get(stop), _Entry(claim_order(job), job)))
        if job.sequence_key is not None and job.id not in (ids := by_key.get(job.sequence_key) or ()):
            by_key = by_key.insert(job.sequence_key, (*ids, job.id))
        if job.expires_at is not None and job.state is JobState.PENDING:
            expiries = heap.push(expiries, _Entry(job.expires_at, job))
        queue = QueueState(ready, scheduled, leases, expiries, control, held_slots, fair, by_key)
        return State(self.jobs.insert(job.id, job), self.queues.insert(job.queue, queue), *self[2:])

    def without_job(self, job_id: int) -> State:
        return State(self.jobs.remove(job_id), self.queues, self.runs.discard(job_id), *self[3:])

    def run(self, job_id: int) -> RunState:
        return self.runs.get(job_id) or _NO_RUN

    def with_run(self, job_id: int, run: RunState) -> State:
        return self._replace(runs=self.runs.insert(job_id, run))

    def is_live(self, job_id: int) -> bool:
        return (job := self.jobs.get(job_id)) is not None and job.phase not in ENDED

    def first(self, entries: Heap) -> tuple[JobRow | None, Heap]:
        """The first job that still counts, and the heap with it on top."""
        while entries is not None:
            job: JobRow = entries[0].job
            if self._is_current(job):
                return job, entries
            entries = heap.pop(entries)[1]
        return None, None

    def in_order(self, entries: Heap) -> Iterator[JobRow]:
        job, entries = self.first(entries)
        while job is not None:
            yield job
            job, entries = self.first(heap.pop(entries)[1])

    def sequence(self, queue: str, key: str) -> list[JobRow]:
        jobs = (self.jobs.get(job_id) for job_id in self.queue(queue).sequences.get(key) or ())
        return sorted((job for job in jobs if job is not None and sequences.is_member(job)), key=sequences.position)

    def running(self, queue: str) -> Iterator[JobRow]:
        claimed: Iterator[JobRow] = (entry.job for entry in heap.entries(self.queue(queue).leases))
        return (job for job in claimed if self._is_current(job))

    def _is_current(self, job: JobRow) -> bool:
        return self.jobs.get(job.id) is job

    def jobs_of(self, queue: str) -> list[JobRow]:
        return sorted(job for job in self.jobs.values() if job.queue == queue)


class _Entry:
    __slots__ = ("job", "order")

    def __init__(self, order: Any, job: JobRow) -> None:
        self.order = order
        self.job = job

    def __lt__(self, other: _Entry) -> bool:
        return bool(self.order < other.order)


_NO_QUEUE = QueueState()
_NO_RUN = RunState()
EMPTY = State()


class Command(Protocol[T_co]):
    def apply(self, state: State, now: Micros) -> tuple[State, T_co]: ...
