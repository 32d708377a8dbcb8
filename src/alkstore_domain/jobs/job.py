"""A job as it is stored, and as users read it."""

import json
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from attrs import define, field, frozen
from attrs.setters import NO_OP
from returns.result import Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.jobs.envelope import task_of
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX, ORDER_PREFIX, UNIT_WEIGHT, given_key
from alkstore_domain.jobs.meta import Scalar, read_meta
from alkstore_domain.units import SECOND, Micros, to_datetime, to_optional_datetime
from alkstore_domain.values.codec import Codec

T = TypeVar("T")


class JobState(StrEnum):
    """A job's state. A `state` argument also takes the plain string."""

    PENDING = "pending"
    PROCESSING = "processing"
    DONE = "done"
    DEAD = "dead"


# The stored state. It splits "pending" in three, so that the index that plain claims read holds only their jobs.
# A job is parked while it waits for a concurrency slot or for its sequence, and when it is claimed by its fair key.
Phase: TypeAlias = Literal["ready", "scheduled", "parked", "processing", "done", "dead"]

STATE_OF: dict[Phase, JobState] = {
    "ready": JobState.PENDING,
    "scheduled": JobState.PENDING,
    "parked": JobState.PENDING,
    "processing": JobState.PROCESSING,
    "done": JobState.DONE,
    "dead": JobState.DEAD,
}

ENDED: tuple[Phase, ...] = ("done", "dead")

# What wrote a job: `task.enqueue`, which checked its arguments; a queue handle, which takes any payload; or 1.0. A job
# of 1.0 has no source, and no stored task, until maintenance has read its payload.
Source: TypeAlias = Literal["task", "queue", "1.0"]

# One claim on one job: the job's id and the claim's token.
ClaimKey: TypeAlias = tuple[int, int]

NO_TOKEN = 0

# The fields of `JobRow` that `find_jobs(key=...)` searches.
KEY_FIELDS = ("unique_key", "concurrency_key", "fair_key", "sequence_key")


def job_state(label: str, value: object) -> Decision[JobState]:
    if value not in list(JobState):
        return invalid(f"{label} must be one of {', '.join(JobState)}, not {value!r}")
    return Success(JobState(cast(str, value)))


def page_request(state: object, after: int, limit: int) -> Decision[tuple[JobState | None, int, int]]:
    return Result.do(
        (wanted, last_id, count)
        for wanted in validation.optional(job_state, "state", state)
        for last_id in validation.integer("after", after)
        for count in validation.count("limit", limit)
    )


class Wait(NamedTuple):
    """A workflow's sleep, receive or join. `timeout` is how long the job is scheduled for."""

    kind: str
    name: str
    timeout: Micros = 0

    def stored(self) -> str:
        return json.dumps([self.kind, self.name])


def read_wait(stored: str) -> Wait:
    return Wait(*json.loads(stored))


class _Keyed(Protocol):
    @property
    def blocked(self) -> bool | None: ...
    @property
    def fair_key(self) -> str | None: ...


def pending_phase(job: _Keyed, *, is_due: bool) -> Phase:
    if job.blocked or (is_due and job.fair_key is not None):
        return "parked"
    return "ready" if is_due else "scheduled"


class JobRow(NamedTuple):
    """A stored job. The fields are its columns."""

    id: int
    queue: str
    phase: Phase
    token: int
    attempts: int
    priority: int
    max_attempts: int
    visibility_timeout: Micros
    backoff_base: Micros
    dead_retention: Micros | None
    done_retention: Micros
    created_at: Micros
    run_at: Micros
    first_run_at: Micros
    scheduled_for: Micros | None
    expires_at: Micros | None
    claimed_at: Micros | None
    claim_expires_at: Micros | None
    ended_at: Micros | None
    unique_key: str | None
    concurrency_key: str | None
    concurrency_limit: int | None
    sequence_key: str | None
    halts: bool | None
    # Whether a parked job waits for its sequence or, if it has a fair key, for a concurrency slot.
    blocked: bool | None
    fair_key: str | None
    fair_weight: int | None
    retry_delays: str | None
    worker_id: str | None
    last_error: str | None
    source: Source | None
    task: str | None
    meta: str | None
    reason: str | None
    error_type: str | None
    history: str | None
    parent_id: int | None
    # Whether the job has ever recorded a workflow call, such as a step.
    is_workflow: bool | None
    waiting_for: str | None
    progress: str | None
    result: str | None
    payload: str

    @property
    def claim_key(self) -> ClaimKey:
        return self.id, self.token

    @property
    def state(self) -> JobState:
        return STATE_OF[self.phase]

    @property
    def task_name(self) -> str | None:
        return task_of(self.payload) if self.source is None else self.task

    @property
    def all_keys(self) -> list[str | None]:
        in_sequence = (given_key(prefix, self.sequence_key) for prefix in (ORDER_PREFIX, DEBOUNCE_PREFIX))
        return [self.unique_key, self.concurrency_key, self.fair_key, *in_sequence]

    @property
    def limit_key(self) -> str | None:
        """The key whose other jobs may be waiting for this one."""
        return self.concurrency_key or self.sequence_key

    @property
    def is_linked(self) -> bool:
        """Whether its transitions concern a workflow's steps or a parent."""
        return self.parent_id is not None or bool(self.is_workflow)

    @property
    def wait(self) -> Wait | None:
        """A process of 1.0 makes a job ready at its deadline, and leaves `waiting_for` as it is."""
        return read_wait(self.waiting_for) if self.waiting_for is not None and self.phase == "scheduled" else None

    @property
    def is_halting(self) -> bool:
        return self.phase == "dead" and bool(self.halts)

    @property
    def has_started(self) -> bool:
        """A snooze gives the attempt back, so it shows only as a `run_at` that differs from `first_run_at`."""
        return bool(self.attempts or self.history or self.is_workflow) or self.run_at != self.first_run_at

    @property
    def follows_its_enqueue(self) -> bool:
        """For a claimed job: whether this is the first attempt of a job that was due as soon as it was enqueued."""
        return self.run_at <= self.created_at and not self._replace(attempts=self.attempts - 1).has_started

    @property
    def due_since(self) -> Micros:
        """When it became due. A woken run's `run_at` is its creation, which gives only its place in the queue."""
        return self.first_run_at if self.run_at == self.created_at and self.is_workflow else self.run_at

    def due_at(self, run_at: Micros, now: Micros) -> "JobRow":
        return self._replace(phase=pending_phase(self, is_due=run_at <= now), run_at=run_at)

    def retention(self, phase: Phase) -> Micros | None:
        """How long the job is kept once it is in `phase`. `None` is for ever, as for a job that halts its key."""
        if phase == "done":
            return self.done_retention
        return self.dead_retention if phase == "dead" and not self.halts else None

    @property
    def delete_at(self) -> Micros | None:
        retention = self.retention(self.phase)
        return None if retention is None or self.ended_at is None else self.ended_at + retention


# Its properties cannot be set. `frozen` would add nothing, and makes each claimed job slower to build.
@define(repr=False, unsafe_hash=True, on_setattr=NO_OP)
class Job(Generic[T]):
    """A job at one moment. Its payload is decoded, and its datetimes are made, when they are read."""

    _row: JobRow
    _codec: Codec[T] = field(eq=False)
    # Not a `cached_property`, which on a class with slots costs more than decoding.
    _decoded: list[T] = field(factory=list, init=False, eq=False)

    @property
    def id(self) -> int:
        return self._row.id

    @property
    def queue(self) -> str:
        return self._row.queue

    @property
    def task(self) -> str | None:
        """The task's name, or `None` for a plain job."""
        return self._row.task_name

    @property
    def meta(self) -> dict[str, Scalar]:
        """What was given as `meta=`, and the app's propagated context variables."""
        return read_meta(self._row.meta)

    @property
    def payload(self) -> T:
        if not self._decoded:
            self._decoded.append(self._codec.load(self._row.payload))
        return self._decoded[0]

    @property
    def state(self) -> JobState:
        return self._row.state

    @property
    def attempts(self) -> int:
        return self._row.attempts

    @property
    def priority(self) -> int:
        return self._row.priority

    @property
    def max_attempts(self) -> int:
        return self._row.max_attempts

    @property
    def visibility_timeout_s(self) -> float:
        return self._row.visibility_timeout / SECOND

    @property
    def backoff_base_s(self) -> float:
        return self._row.backoff_base / SECOND

    @property
    def dead_letter_retention_s(self) -> float | None:
        return None if self._row.dead_retention is None else self._row.dead_retention / SECOND

    @property
    def done_retention_s(self) -> float:
        return self._row.done_retention / SECOND

    @property
    def unique_key(self) -> str | None:
        return self._row.unique_key

    @property
    def concurrency_key(self) -> str | None:
        return self._row.concurrency_key

    @property
    def concurrency_limit(self) -> int | None:
        return self._row.concurrency_limit

    @property
    def order_key(self) -> str | None:
        return given_key(ORDER_PREFIX, self._row.sequence_key)

    @property
    def skip_if_dead(self) -> bool:
        return self.order_key is not None and not self._row.halts

    @property
    def debounce_key(self) -> str | None:
        return given_key(DEBOUNCE_PREFIX, self._row.sequence_key)

    @property
    def fair_key(self) -> str | None:
        return self._row.fair_key

    @property
    def fair_weight(self) -> float:
        return (self._row.fair_weight or UNIT_WEIGHT) / UNIT_WEIGHT

    @property
    def retry_delays(self) -> list[float] | None:
        """In seconds."""
        stored = self._row.retry_delays
        return None if stored is None else [micros / SECOND for micros in json.loads(stored)]

    @property
    def created_at(self) -> datetime:
        return to_datetime(self._row.created_at)

    @property
    def run_at(self) -> datetime:
        return to_datetime(self._row.run_at)

    @property
    def scheduled_for(self) -> datetime | None:
        return to_optional_datetime(self._row.scheduled_for)

    @property
    def expires_at(self) -> datetime | None:
        return to_optional_datetime(self._row.expires_at)

    @property
    def claimed_at(self) -> datetime | None:
        return to_optional_datetime(self._row.claimed_at)

    @property
    def claim_expires_at(self) -> datetime | None:
        return to_optional_datetime(self._row.claim_expires_at)

    @property
    def worker_id(self) -> str | None:
        return self._row.worker_id

    @property
    def last_error(self) -> str | None:
        return self._row.last_error

    @property
    def reason(self) -> Reason | None:
        """Why the last attempt, or the job, ended badly."""
        return None if self._row.reason is None or self._row.phase == "done" else Reason(self._row.reason)

    @property
    def error_type(self) -> str | None:
        """The dotted class name of the exception in `last_error`, if it was one."""
        return self._row.error_type

    @property
    def parent_id(self) -> int | None:
        """The job that spawned this one."""
        return self._row.parent_id

    @property
    def waiting_for(self) -> str | None:
        """The name of the sleep, signal or join that the job waits for."""
        return None if (wait := self._row.wait) is None else wait.name

    @property
    def progress(self) -> Any:
        """What its handler last gave to `progress()`."""
        return None if self._row.progress is None else json.loads(self._row.progress)

    @property
    def died_at(self) -> datetime | None:
        return to_optional_datetime(self._row.ended_at) if self._row.phase == "dead" else None

    @property
    def finished_at(self) -> datetime | None:
        return to_optional_datetime(self._row.ended_at) if self._row.phase == "done" else None

    @property
    def result(self) -> Any:
        return (
            None
            if self._row.result is None or self._row.phase != "done"
            else self._codec.untyped().load(self._row.result)
        )

    def __repr__(self) -> str:
        return f"Job(id={self.id}, queue={self.queue!r}, state={self.state.value!r}, attempts={self.attempts})"


def job_row(job: Job[Any]) -> JobRow:
    return job._row  # noqa: SLF001


@frozen
class Throttle:
    """At most `limit` claims in `per_s` seconds, after a first `burst`."""

    limit: int
    per_s: float
    burst: int


@frozen
class QueueStats:
    """How many jobs a queue holds. `ready` counts the pending jobs that are due, `scheduled` the others.

    `halted_keys` counts the order keys that a dead job holds up, and `waiting` the scheduled jobs that are
    workflows in a sleep, a receive or a join.
    """

    name: str
    ready: int = 0
    scheduled: int = 0
    processing: int = 0
    done: int = 0
    dead: int = 0
    oldest_ready_age_s: float | None = None
    paused: bool = False
    throttle: Throttle | None = None
    halted_keys: int = 0
    waiting: int = 0
