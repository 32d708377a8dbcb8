"""A job, as a `TaskResult`."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from alkstore.django._task_calls import Call
from alkstore_domain.jobs.history import Attempt, Reason, read_history
from alkstore_domain.jobs.job import Job, JobState, job_row

P = ParamSpec("P")
R = TypeVar("R")

_STATUSES = {
    JobState.PENDING: TaskResultStatus.READY,
    JobState.PROCESSING: TaskResultStatus.RUNNING,
    JobState.DONE: TaskResultStatus.SUCCESSFUL,
    JobState.DEAD: TaskResultStatus.FAILED,
}
# Django needs a class for each error, also where nothing was raised.
_CLASS_PATHS = {
    Reason.TIMED_OUT: "alkstore.Timeout",
    Reason.LEASE_EXPIRED: "alkstore.ClaimLost",
}


def enqueued(task: Task[P, R], call: Call, job_id: int, now: datetime | None) -> TaskResult[P, R]:
    return TaskResult(
        task=task,
        id=str(job_id),
        status=TaskResultStatus.READY,
        enqueued_at=_local(now or datetime.now(UTC)),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call.args,
        kwargs=call.kwargs,
        backend=call.backend,
        errors=[],
        worker_ids=[],
    )


def of_job(declared: Task[..., Any], job: Job[Any]) -> TaskResult[..., Any]:
    call, history = Call.read(job.payload), read_history(job_row(job).history)
    errors = [_error(attempt) for attempt in history]
    starts: list[datetime | None] = [attempt.started_at for attempt in history]
    worker_ids = [attempt.worker_id or "" for attempt in history]
    if job.state in (JobState.PROCESSING, JobState.DONE):  # the history has only the attempts that failed
        starts.append(job.claimed_at)
        worker_ids.append(job.worker_id or "")
    # Django counts attempts by this list, and a long history has dropped those that followed the first.
    worker_ids[1:1] = [""] * (job.attempts - len(worker_ids))
    result: TaskResult[..., Any] = TaskResult(
        task=_as_enqueued(declared, job, call),
        id=str(job.id),
        status=_STATUSES[job.state],
        enqueued_at=_local(job.created_at),
        started_at=_local(starts[0]) if starts else None,
        last_attempted_at=_local(starts[-1]) if starts else None,
        finished_at=_local(job.finished_at or job.died_at),
        args=call.args,
        kwargs=call.kwargs,
        backend=call.backend,
        errors=errors,
        worker_ids=worker_ids,
    )
    object.__setattr__(result, "_return_value", job.result)  # Django's own backends have no other way either
    return result


def _as_enqueued(task: Task[..., Any], job: Job[Any], call: Call) -> Task[..., Any]:
    if (task.backend, task.queue_name, task.priority, task.run_after) == (
        call.backend,
        job.queue,
        job.priority,
        call.run_after,
    ):
        return task
    return replace(task, backend=call.backend, queue_name=job.queue, priority=job.priority, run_after=call.run_after)


def _error(attempt: Attempt) -> TaskError:
    path = attempt.error_type or _CLASS_PATHS.get(attempt.reason, "alkstore.AlkstoreError")
    return TaskError(exception_class_path=path, traceback=attempt.error)


def _local(instant: datetime | None) -> datetime | None:
    """Like `timezone.now()`, it is naive where `USE_TZ` is off."""
    return instant if instant is None or settings.USE_TZ else timezone.make_naive(instant)
