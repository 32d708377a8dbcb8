"""Sleeps, signals and joins: when a wait is over, and what wakes the run.

Invariants:
- A waiting job is scheduled for its wait's deadline, so that time alone wakes it then.
- Whoever sends a signal or ends a child only inserts rows, one of them a recheck. It never locks the waiting job.
- A job that begins to wait writes a recheck too. Of two transactions that race, the later recheck sees both.
- A recheck stays until a claimer acts on it after its commit. That wakes the job only if the wait `is_over`.
"""

import json
from typing import NamedTuple

from alkstore_domain.errors import AlkstoreError, Timeout, error_text, error_type
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import ENDED, JobRow, Wait
from alkstore_domain.jobs.transitions import SetState, Transition
from alkstore_domain.units import Micros, When
from alkstore_domain.validation import MAX_DURATION
from alkstore_domain.workflows.steps import ChildOutcome, StepRow

_MAX_CHILD_ERROR_LENGTH = 2000
# The `read_by` of a rejected signal. It is below every call's number, so no retry makes that signal unread.
REJECTED = 0


class Signal(NamedTuple):
    id: int
    sent_at: Micros
    payload: str


def begin_wait(call: StepRow, until: When | None, now: Micros) -> StepRow:
    return call._replace(started_at=now, deadline=None if until is None else until.given(now))


def accepts(wait: StepRow, signal: Signal | None) -> bool:
    """A signal that was sent after the deadline has lost, however late the run is woken."""
    return signal is not None and (wait.deadline is None or signal.sent_at <= max(wait.deadline, wait.started_at))


def rejected(wait: StepRow, error: AlkstoreError) -> StepRow:
    """The sender is at fault. So the task may catch this failure, and any retry goes on to the next signal."""
    text = error_text(f"the signal's payload has the wrong type: {error}")
    return wait._replace(error_type=error_type(error), error=text)


def end_wait(wait: StepRow, result: str | None, now: Micros) -> StepRow:
    """`result` is what it waited for, if that has come. A wait that is not over is returned as it is."""
    if result is not None:
        return wait._replace(ended_at=now, result=result)
    if wait.deadline is None or now < wait.deadline:
        return wait
    return wait._replace(ended_at=now, error=None if wait.kind == "sleep" else "timed out")


def timed_out(wait: StepRow) -> Timeout:
    if wait.kind == "receive":
        error = Timeout(f"no signal {wait.name!r} came in time")
    else:
        error = Timeout(f"the children of join {wait.name!r} did not all end in time")
    error.step_number = wait.number
    return error


def suspension(wait: StepRow, now: Micros) -> Wait:
    return Wait(wait.kind, wait.name, MAX_DURATION if wait.deadline is None else wait.deadline - now)


def is_over(wait: Wait, *, has_signal: bool, has_live_child: bool) -> bool:
    """Before its deadline."""
    return has_signal if wait.kind == "receive" else wait.kind == "join" and not has_live_child


def outcome_of(transition: Transition, now: Micros) -> ChildOutcome | None:
    """For a child's parent, if this transition ends the child."""
    job = transition.job
    if transition.reason is Reason.DONE:
        return ChildOutcome(transition.result, None)
    if isinstance(transition, SetState):
        return ended_as(transition.apply(job, now)) if transition.ends else None
    return None if job.phase in ENDED else ended_as(cancelled(job, now))


def cancelled(job: JobRow, now: Micros) -> JobRow:
    """How its parent sees a child that was deleted while it was live."""
    return job._replace(phase="dead", ended_at=now, reason=Reason.CANCELLED.value, last_error="cancelled")


def ended_as(job: JobRow) -> ChildOutcome:
    if job.phase == "done":
        return ChildOutcome(job.result, None)
    error = (job.last_error or "")[-_MAX_CHILD_ERROR_LENGTH:]
    # A job that was done and then retried still has its old result.
    short = job._replace(payload="null", history=None, result=None, last_error=error)
    return ChildOutcome(None, json.dumps({name: value for name, value in short._asdict().items() if value is not None}))


def failed_child(job_id: int, outcome: ChildOutcome) -> JobRow:
    """A child with no record at all was deleted by a process of 1.0."""
    stored = {"id": job_id, "phase": "dead", "last_error": "deleted", **json.loads(outcome.failure or "{}")}
    return JobRow._make(stored.get(name) for name in JobRow._fields)
