"""What becomes of a job or an event, given how its handler ended."""

from functools import partial
from typing import Literal, NamedTuple

from attrs import evolve

from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import AlkstoreError, JobFailed, Misuse, StepFailed, Timeout
from alkstore_domain.formulas import backoff
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import JobRow, Wait
from alkstore_domain.jobs.options import QUEUE_DEFAULTS
from alkstore_domain.jobs.transitions import SetState, Transition
from alkstore_domain.units import DAY, SECOND, Duration, Micros

_UNKNOWN_TASK_DELAY: Micros = 30 * SECOND
_UNKNOWN_TASK_TIMEOUT: Micros = DAY
# The errors that a workflow's recorded call can raise. They then have its `step_number`.
_Recorded = StepFailed | JobFailed | Timeout


class Snooze(Exception):
    """Raise it in a task to run again after `delay`. The attempt does not count."""

    __module__ = "alkstore"  # tracebacks and a job's history show the public name, as they do for the errors

    def __init__(self, delay: Duration) -> None:
        unwrap(validation.duration("delay", delay))
        super().__init__(delay)
        self.delay = delay


class Fail(Exception):
    """Raise it in a task to make its job dead now, or in a consumer to skip the event."""

    __module__ = "alkstore"

    def __init__(self, reason: object = "failed") -> None:
        super().__init__(reason)
        self.reason = reason


class Retry(Exception):
    """Raise it in a handler to fail this attempt, and run again after `delay`. Unlike `Snooze`, it uses the attempt."""

    __module__ = "alkstore"

    def __init__(self, delay: Duration) -> None:
        unwrap(validation.duration("delay", delay))
        super().__init__(delay)
        self.delay = delay


class HandlerResult(NamedTuple):
    """How one call of a handler ended.

    - `invalid`: its arguments could not be decoded, or its result encoded. Another attempt would do no better.
    - `unknown task`: this worker has no such task, or, as `error` then says, one with other parameters.
    - `interrupted`: it gave up because the worker asked it to stop.
    """

    kind: Literal["returned", "raised", "invalid", "timed out", "interrupted", "unknown task", "waiting"]
    result: str | None = None
    error: BaseException | None = None
    wait: Wait | None = None


def for_task(
    job: JobRow, task: str, ended: HandlerResult, draw: float, retry_on: tuple[type[BaseException], ...] | None = None
) -> Transition:
    if ended.kind == "returned":
        return transitions.ack(job, ended.result)
    if ended.wait is not None:
        return transitions.suspend(job, ended.wait)
    transition = _for_error(job, task, ended, draw, retry_on)
    recorded = ended.error if isinstance(ended.error, _Recorded) else getattr(ended.error, "__cause__", None)
    return evolve(transition, fatal_step=recorded.step_number) if isinstance(recorded, _Recorded) else transition


def fatal_member(error: BaseException | None) -> BaseException | None:
    """The error, or the member of its group, that each replay would raise again. The job is then dead at once."""
    if isinstance(error, BaseExceptionGroup):
        return next((fatal for fatal in map(fatal_member, error.exceptions) if fatal is not None), None)
    is_recorded = isinstance(error, _Recorded) and error.step_number is not None
    return error if is_recorded or isinstance(error, Misuse) else None


def is_retried(error: BaseException | None, retry_on: tuple[type[BaseException], ...] | None) -> bool:
    return fatal_member(error) is None and (retry_on is None or isinstance(error, (Retry, *retry_on)))


def _for_error(
    job: JobRow, task: str, ended: HandlerResult, draw: float, retry_on: tuple[type[BaseException], ...] | None
) -> SetState:
    match ended:
        case HandlerResult("raised", error=Snooze(delay=delay)):
            released = validation.duration("delay", delay).map(partial(transitions.release, job))
            return released.value_or(None) or transitions.fail(job, released.failure())
        case HandlerResult("raised", error=Fail(reason=reason) as error):
            return transitions.fail(job, reason if error.__cause__ is None else error, raised=error)
        case HandlerResult("raised", error=error) if is_retried(error, retry_on):
            return transitions.retry(job, error, _chosen_delay(error), draw)
        case HandlerResult("raised", error=error):
            return transitions.fail(job, error)
        case HandlerResult("invalid", error=error):
            return transitions.fail(job, str(error) if isinstance(error, AlkstoreError) else error, raised=error)
        case HandlerResult("timed out"):
            return transitions.retry(job, "timed out", None, draw, Reason.TIMED_OUT)
        case HandlerResult("interrupted"):
            return transitions.unclaim(job)
        case _:
            return _wait_for_a_newer_worker(job, f"{task!r}" if ended.error is None else f"{task!r} ({ended.error})")


def _wait_for_a_newer_worker(job: JobRow, task: str) -> SetState:
    assert job.claimed_at is not None
    if job.claimed_at - job.first_run_at >= _UNKNOWN_TASK_TIMEOUT:
        error = f"unknown task {task}: no worker has known it for 24 hours"
        return transitions.fail(job, error, Reason.UNKNOWN_TASK)
    note = f"unknown task {task}: waiting for a worker that has it"
    return transitions.release(job, _UNKNOWN_TASK_DELAY, note, Reason.UNKNOWN_TASK)


def failure(ended: HandlerResult, transition: Transition) -> BaseException | None:
    """The exception for `on_failure` and the log, if the attempt failed."""
    if not isinstance(transition, SetState) or not transition.fails_attempt:
        return None
    if ended.kind == "timed out":
        return Timeout("the task timed out")
    return AlkstoreError(transition.error) if ended.error is None else ended.error


def for_delivery(job: JobRow, ended: HandlerResult, draw: float) -> Transition:
    """In an outbox, any exception retries the message. `Snooze` and `Fail` have no special meaning."""
    if ended.kind == "interrupted":
        return transitions.unclaim(job)
    if ended.kind == "returned":
        return transitions.ack(job)
    return transitions.retry(job, ended.error, _chosen_delay(ended.error), draw)


def _chosen_delay(error: BaseException | None) -> Micros | None:
    return validation.duration("delay", error.delay).value_or(None) if isinstance(error, Retry) else None


def consumer_delay(ended: HandlerResult, failures: int, draw: float) -> Micros | None:
    """How long until a consumer gets the same event again. `None` if it is finished with the event."""
    if ended.kind == "returned" or isinstance(ended.error, Fail):
        return None
    usual = backoff(QUEUE_DEFAULTS.backoff_base, failures + 1, draw)
    return (
        validation.duration("delay", ended.error.delay).value_or(usual)
        if isinstance(ended.error, Snooze | Retry)
        else usual
    )
