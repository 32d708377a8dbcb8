"""One log line for each attempt at a task."""

import logging
import traceback

from alkstore_app.runtime.loggers import enable_loggers, worker_log
from alkstore_domain.errors import Misuse, error_text
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.transitions import DeleteJob, Transition
from alkstore_domain.monitoring.records import attempt_outcome
from alkstore_domain.units import SECOND
from alkstore_domain.worker.outcomes import Fail, HandlerResult, Retry, failure

_MAX_SUMMARY_LENGTH = 300


def logs_successes() -> bool:
    return worker_log.disabled or worker_log.isEnabledFor(logging.INFO)  # `log_attempt` enables a disabled logger


def log_attempt(task: str, ended: HandlerResult, transition: Transition, *, held: bool, acked: bool) -> None:
    log, job, outcome = worker_log, transition.job, attempt_outcome(transition)
    if log.disabled:  # a handler has set logging up
        enable_loggers()
    if not held and not acked:
        log.warning("job %d %r: cancelled or taken back, so its outcome is dropped", job.id, task)
    elif not held and isinstance(ended.error, Misuse):
        log_error(logging.ERROR, ended.error, "job %d %r: done by its own ack, but: %r", job.id, task, str(ended.error))
    elif not held or outcome == "done" or isinstance(transition, DeleteJob):
        log.info("job %d %r: done", job.id, task)
    else:
        why = (transition.error or "")[:_MAX_SUMMARY_LENGTH] if ended.error is None else summary(ended.error)
        wait_s, error = (transition.delay or 0) / SECOND, failure(ended, transition)
        if outcome == "dead":
            log_error(logging.ERROR, error, "job %d %r: dead after attempt %d: %r", job.id, task, job.attempts, why)
        elif outcome == "retried":
            line = "job %d %r: attempt %d of %d failed, retrying in %.1f s: %r"
            log_error(logging.WARNING, error, line, job.id, task, job.attempts, job.max_attempts, wait_s, why)
        elif transition.wait is not None:
            log.info("job %d %r: waiting in %s %r", job.id, task, transition.wait.kind, transition.wait.name)
        elif transition.reason is Reason.UNKNOWN_TASK:
            log.warning("job %d %r: released: %r", job.id, task, why)
        else:
            log.info("job %d %r: released for %.1f s", job.id, task, wait_s)


def log_error(level: int, error: BaseException | None, line: str, *args: object) -> None:
    try:
        worker_log.log(
            level, line, *args, exc_info=None if error is None else (type(error), error, error.__traceback__)
        )
    except BaseException:  # formatting the traceback calls the exception's own methods, which can raise anything
        worker_log.log(level, line, *args)


def summary(error: BaseException) -> str:
    """The exception's type and message. For `Fail` and `Retry` those of the cause follow."""
    cause = error.__cause__ if isinstance(error, Fail | Retry) else None
    return _describe(error) if cause is None else f"{_describe(error)}, caused by {_describe(cause)}"


def _describe(error: BaseException) -> str:
    try:
        text = "".join(traceback.format_exception_only(error))
    except BaseException:  # whatever its own methods raise
        text = type(error).__name__
    return error_text(text).strip()[:_MAX_SUMMARY_LENGTH]
