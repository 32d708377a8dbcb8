"""One log line for each outcome. Users' text goes through `%r`, so it cannot break a line or steer a terminal."""

import logging
import traceback

from alkstore_app.execution.attempt import JobAttempt
from alkstore_domain import validation
from alkstore_domain.jobs.transitions import DeleteJob, Transition
from alkstore_domain.monitoring.records import fate
from alkstore_domain.units import SECOND
from alkstore_domain.worker.outcomes import Fail, HandlerResult

log = logging.getLogger("alkstore.worker")

LOGGERS = (logging.getLogger("alkstore"), log)

_MAX_SUMMARY_LENGTH = 300


def enable_loggers() -> None:
    """By default `dictConfig` and `fileConfig` disable every logger that exists, and so ours, unasked."""
    for logger in LOGGERS:
        logger.disabled = False


def report(attempt: JobAttempt, ending: HandlerResult, outcome: Transition, *, held: bool) -> None:
    job, end = attempt.row, fate(outcome)
    if log.disabled:  # a handler has set logging up
        enable_loggers()
    if not held and not attempt.acked:
        log.warning("job %d %r: cancelled or taken back, so its outcome is dropped", job.id, attempt.name)
    elif not held or isinstance(outcome, DeleteJob) or end == "done":
        log.info("job %d %r: done", job.id, attempt.name)
    elif end == "dead":
        log.error(
            "job %d %r: dead after attempt %d: %r", job.id, attempt.name, job.attempts, _why(ending, outcome.error)
        )
    elif end == "retried":
        line = "job %d %r: attempt %d of %d failed, retrying in %.1f s: %r"
        wait_s = (outcome.delay or 0) / SECOND
        log.warning(line, job.id, attempt.name, job.attempts, job.max_attempts, wait_s, _why(ending, outcome.error))
    elif outcome.error is not None:
        log.warning("job %d %r: released: %r", job.id, attempt.name, _why(ending, outcome.error))
    else:
        log.info("job %d %r: released for %.1f s", job.id, attempt.name, (outcome.delay or 0) / SECOND)


def summary(error: BaseException) -> str:
    """The exception's type and message. Those of a `Fail`'s cause follow, since they say what went wrong."""
    cause = error.__cause__ if isinstance(error, Fail) else None
    return _describe(error) if cause is None else f"{_describe(error)}, caused by {_describe(cause)}"


def _describe(error: BaseException) -> str:
    try:
        text = "".join(traceback.format_exception_only(error))
    except BaseException:  # whatever its own methods raise
        text = type(error).__name__
    return validation.error_text(text).strip()[:_MAX_SUMMARY_LENGTH]


def _why(ending: HandlerResult, recorded: str | None) -> str:
    return (recorded or "")[:_MAX_SUMMARY_LENGTH] if ending.error is None else summary(ending.error)
