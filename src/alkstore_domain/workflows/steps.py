"""A run's recorded calls, and what a call does when the run is replayed.

A call is known by its name, and by how often that name has come up in this run of the function. So loops work, and new
code may add, drop or reorder calls.
"""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from attrs import frozen
from returns.result import Failure, Success

from alkstore_domain.decisions import Decision
from alkstore_domain.errors import Misuse, StepFailed, error_text, error_type
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX, given_key
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.units import Micros, to_datetime, to_optional_datetime
from alkstore_domain.worker.outcomes import Fail, Snooze, is_retried

Kind: TypeAlias = Literal["step", "sleep", "receive", "spawn", "join"]
CallId: TypeAlias = tuple[str, int]

MAX_CALLS = 10_000
MAX_CHILDREN = 100_000


class StepRow(NamedTuple):
    """A recorded call. `number` orders a run's calls. A wait is stored when it begins, with no `ended_at`."""

    number: int
    name: str
    occurrence: int
    kind: Kind
    started_at: Micros = 0
    ended_at: Micros | None = None
    deadline: Micros | None = None
    error_type: str | None = None
    error: str | None = None
    result: str | None = None


class StepResult(NamedTuple):
    """A step whose function has returned, and which is not recorded yet."""

    job: JobRow
    step: StepRow
    took: Micros


@frozen
class Step:
    """A recorded call of a workflow. `result` is plain JSON. A wait that is not over has no `ended_at`."""

    name: str
    kind: Kind
    result: Any
    error: str | None
    started_at: datetime
    ended_at: datetime | None
    deadline: datetime | None


def view(row: StepRow) -> Step:
    result, error = None if row.result is None else json.loads(row.result), row.error
    if row.result is not None and row.kind == "spawn":
        result = spawned(row).ids
    elif row.result is not None and row.kind == "join":
        outcomes = joined(row)
        result = [None if outcome.result is None else json.loads(outcome.result) for outcome in outcomes]
        if failures := sum(outcome.failure is not None for outcome in outcomes):
            error = f"{failures:,} of its children did not succeed"
    began, ended = to_datetime(row.started_at), to_optional_datetime(row.ended_at)
    return Step(row.name, row.kind, result, error, began, ended, to_optional_datetime(row.deadline))


def find_call(recorded: Mapping[CallId, StepRow], call: CallId, kind: Kind) -> Decision[StepRow | None]:
    """What was recorded for this call, or `None` if it has yet to be made."""
    if (row := recorded.get(call)) is None:
        if len(recorded) < MAX_CALLS:
            return Success(None)
        advice = "for an endless loop, ack the job and enqueue the next one in one transaction"
        return Failure(Misuse(f"a run may record at most {MAX_CALLS:,} calls; {advice}"))
    if row.kind != kind:
        return Failure(
            Misuse(f"{row.name!r} was recorded as a {row.kind}, but is now a {kind}; give the {kind} a new name")
        )
    return Success(row)


def after_recording(job: JobRow) -> JobRow:
    """Each step gets all of the job's attempts, so the one under way counts as the first again."""
    return job if job.is_workflow and job.attempts == 1 else job._replace(is_workflow=True, attempts=1)


def is_last_try(job: JobRow, error: Exception, retry_on: tuple[type[BaseException], ...] | None) -> bool:
    """Whether a step's exception is recorded as its outcome. Otherwise the job runs again."""
    if isinstance(error, Snooze):
        return False
    return isinstance(error, Fail | StepFailed) or not is_retried(error, retry_on) or job.attempts >= job.max_attempts


def failed(call: StepRow, error: Exception) -> StepRow:
    text = error.reason if isinstance(error, Fail) and error.__cause__ is None else error
    return call._replace(error=error_text(text), error_type=error_type(error))


def failure(call: StepRow) -> StepFailed:
    """For a step that failed, or a receive that rejected its signal."""
    return StepFailed(call.name, call.error_type, call.error or "", call.number)


def step_key(job: JobRow, call: CallId) -> str:
    """The job's creation time keeps the keys of two databases apart."""
    return hashlib.sha256(json.dumps([job.id, job.created_at, *call]).encode()).hexdigest()[:32]


class Spawned(NamedTuple):
    queue: str
    ids: list[int]


def spawned(row: StepRow) -> Spawned:
    return Spawned(**json.loads(row.result or ""))


def check_children(parent: JobRow, child: NewJob, count: int) -> Decision[NewJob]:
    if count > MAX_CHILDREN:
        return Failure(
            Misuse(f"a spawn may have at most {MAX_CHILDREN:,} children; give each child a batch of the work")
        )
    if child.unique_key is not None or given_key(DEBOUNCE_PREFIX, child.sequence_key) is not None:
        return Failure(
            Misuse("a child cannot have a unique_key or a debounce_key, which could give it to another parent")
        )
    if child.sequence_key is not None and (child.queue, child.sequence_key) == (parent.queue, parent.sequence_key):
        return Failure(
            Misuse("a child with its parent's order_key could not start before the parent ends; use another key")
        )
    return Success(child._replace(parent_id=parent.id))


class ChildOutcome(NamedTuple):
    """Kept with the parent, since the child's own row may be deleted. `failure` is the row of one that is not done."""

    result: str | None
    failure: str | None


def joined(row: StepRow) -> list[ChildOutcome]:
    return [ChildOutcome(*outcome) for outcome in json.loads(row.result or "[]")]
