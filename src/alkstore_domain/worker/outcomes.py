"""What becomes of a task's job, given how its handler ended."""

import json
import re
from typing import Literal, NamedTuple, TypeAlias

from alkstore_domain import units
from alkstore_domain.decisions import Decision, decision
from alkstore_domain.errors import AlkstoreError, CodecError
from alkstore_domain.formulas import backoff
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import QUEUE_DEFAULTS
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.units import DAY, SECOND, Duration, Micros

TASK_DEFAULTS = QUEUE_DEFAULTS._replace(visibility_timeout=30 * SECOND, done_retention=DAY)
TIMED_OUT = "timed out"
UNKNOWN_TASK = "unknown task"

_TASK_NAME = re.compile(r'\{"task":("(?:[^"\\]|\\.)*")')
_UNKNOWN_TASK_WAIT_S = 30
_UNKNOWN_TASK_PATIENCE: Micros = DAY


class Snooze(Exception):
    """Raise it in a task to run again after `delay`. The attempt does not count."""

    def __init__(self, delay: Duration) -> None:
        units.duration("delay", delay)
        super().__init__(delay)
        self.delay = delay


class Fail(Exception):
    """Raise it in a task to make its job dead now, or in a consumer to skip the event."""

    def __init__(self, reason: object = "failed") -> None:
        super().__init__(reason)
        self.reason = reason


class HandlerResult(NamedTuple):
    """How one call of a handler ended. `stopped` means that it gave up because the worker told it to."""

    how: Literal["returned", "raised", "unusable", "timed out", "stopped", "unknown"]
    result: str | None = None
    error: BaseException | None = None


Call: TypeAlias = tuple[str, dict[str, object]]


def envelope(task: str, kwargs: dict[str, object]) -> dict[str, object]:
    return {"task": task, "kwargs": kwargs}


@decision
def open_envelope(payload: object) -> Call:
    if isinstance(payload, dict):
        task, kwargs = payload.get("task"), payload.get("kwargs", {})
        if isinstance(task, str) and isinstance(kwargs, dict):
            return task, kwargs
    raise CodecError('the payload is not a task: it must be {"task": name, "kwargs": {...}}')


def task_name(payload: str) -> str | None:
    """From the start of a payload, which is all that a preview has."""
    match = _TASK_NAME.match(payload)
    return None if match is None else str(json.loads(match[1]))


def conclude(job: JobRow, task: str, ending: HandlerResult, draw: float) -> Decision[Transition]:
    if ending.how == "returned":
        return transitions.ack(job, ending.result)
    match ending:
        case HandlerResult("raised", error=Snooze(delay=delay)):
            return transitions.release(job, delay)
        case HandlerResult("raised", error=Fail(reason=reason) as error):
            return transitions.fail(job, reason if error.__cause__ is None else error)
        case HandlerResult("raised", error=error):
            return transitions.retry(job, error, None, draw)
        case HandlerResult("unusable", error=error):  # its arguments or its result: another run would do no better
            return transitions.fail(job, str(error) if isinstance(error, AlkstoreError) else error)
        case HandlerResult("timed out"):
            return transitions.retry(job, TIMED_OUT, None, draw)
        case HandlerResult("stopped"):
            return transitions.give_back(job)
        case _:
            return _wait_for_a_newer_worker(job, task)


def _wait_for_a_newer_worker(job: JobRow, task: str) -> Decision[Transition]:
    assert job.claimed_at is not None
    if job.claimed_at - job.first_run_at >= _UNKNOWN_TASK_PATIENCE:
        return transitions.fail(job, f"{UNKNOWN_TASK} {task!r}: no worker has known it for 24 hours")
    return transitions.release(job, _UNKNOWN_TASK_WAIT_S, f"{UNKNOWN_TASK} {task!r}: waiting for a worker that has it")


def consumer_delay(ending: HandlerResult, failures: int, draw: float) -> Micros | None:
    """How long until a consumer gets the same event again. `None` if it is finished with the event."""
    if ending.how == "returned" or isinstance(ending.error, Fail):
        return None
    if isinstance(ending.error, Snooze):
        return units.duration("delay", ending.error.delay)
    return backoff(QUEUE_DEFAULTS.backoff_base, failures + 1, draw)
