"""What one job's page shows, as text."""

from datetime import datetime
from typing import Any

from django.core.paginator import Paginator

from alkstore._query import meta_term
from alkstore._views import View, error_summary, job_view, pretty, printable, step_view, wait_text
from alkstore.django._admin.common import local_time, store_admin
from alkstore_domain.jobs.history import Attempt, read_history
from alkstore_domain.jobs.job import Job, JobRow, job_row
from alkstore_domain.jobs.search import arguments_of
from alkstore_domain.monitoring.runs import waits_for_ever
from alkstore_domain.workflows.steps import StepRow

_LONGEST_VALUE = 50_000
_LONGEST_STEP_RESULT = 2000
_STEPS_PER_PAGE = 100
_CHILDREN_LINKED = 20


def job_context(job: Job[Any], steps_page: str | None) -> View:
    """Unless `steps_page` says otherwise, the steps are the latest."""
    row, view = job_row(job), job_view(job)
    pages = Paginator(store_admin().run_record(job).steps, _STEPS_PER_PAGE)
    page = pages.get_page(steps_page or pages.num_pages)
    values = {name: view[name] for name in ("progress", "result") if view[name] is not None}
    values = {"payload" if job.task is None else "arguments": arguments_of(row)} | values
    return {
        "facts": {name: printable(value) for name, value in _facts(job).items() if value not in (None, "")},
        "parent_id": job.parent_id,
        "json_values": {name: pretty(value, _LONGEST_VALUE) for name, value in values.items()},
        "meta": [(printable(name), printable(value), meta_term(name, value)) for name, value in job.meta.items()],
        "error": None if job.state == "done" else printable(job.last_error or "", lines=True),
        "attempts": [_attempt(attempt) for attempt in read_history(row.history)],
        "steps": [_step(row, step) for step in page],
        "steps_page": page,
    }


def _facts(job: Job[Any]) -> View:
    row = job_row(job)
    is_due = job.state == "pending" and not waits_for_ever(row)
    return {
        "Task": job.task,
        "Queue": job.queue,
        "State": job.state,
        "Reason": job.reason,
        "Waiting for": None if job.waiting_for is None else wait_text(row),
        "Attempts": f"{job.attempts} of {job.max_attempts}",
        "Priority": job.priority,
        "Enqueued": local_time(job.created_at),
        "Due": local_time(row.due_since if is_due else None),
        "Started": local_time(job.claimed_at),
        "Ended": local_time(row.ended_at),
        "Expires": local_time(job.expires_at),
        "Worker": job.worker_id,
        "Unique key": job.unique_key,
        "Concurrency key": job.concurrency_key,
        "Order key": job.order_key,
        "Debounce key": job.debounce_key,
        "Fair key": job.fair_key,
    }


def _attempt(attempt: Attempt) -> View:
    return {
        "number": attempt.number,
        "reason": attempt.reason,
        "worker": printable(attempt.worker_id or ""),
        **_times(attempt.started_at, attempt.ended_at),
        **_error(attempt.error, attempt.error_type),
    }


def _step(job: JobRow, step: StepRow) -> View:
    view = step_view(job, step)
    children = (view["result"] or []) if step.kind == "spawn" else []
    return {
        "name": printable(step.name) + (f" ({step.occurrence + 1})" if step.occurrence else ""),
        "kind": step.kind,
        "status": view["status"],
        "result": None if view["result"] is None else pretty(view["result"], _LONGEST_STEP_RESULT),
        "children": children[:_CHILDREN_LINKED],
        "other_children": len(children[_CHILDREN_LINKED:]),
        **_times(step.started_at, step.ended_at),
        **_error(step.error, step.error_type),
    }


def _times(started_at: datetime | int, ended_at: datetime | int | None) -> View:
    return {"started": local_time(started_at), "ended": local_time(ended_at)}


def _error(error: str | None, error_type: str | None) -> View:
    return {"summary": printable(error_summary(error, error_type)), "error": printable(error or "", lines=True)}
