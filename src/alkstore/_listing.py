"""A page of a search, as the dashboard and Django's admin list it."""

import json
from collections.abc import Callable
from typing import Any

from alkstore._views import View, error_summary, shortened
from alkstore_app.services.jobs.search import SearchPage
from alkstore_domain.jobs.job import Job, JobRow, job_row, read_wait
from alkstore_domain.jobs.search import arguments_of
from alkstore_domain.monitoring.runs import waits_for_ever
from alkstore_domain.units import Micros

_ARGUMENTS_LENGTH = 200
_VALUE_LENGTH = 60
# A list does not name the wait, since under a mask it has not read the values that the name may quote.
_WAITS = {
    "sleep": ("waiting in a sleep", "ends"),
    "receive": ("waiting for a signal", "times out"),
    "join": ("waiting for children", "times out"),
}


def page_links(
    page: SearchPage, size: int, before: int | None, after: int | None, link: Callable[[dict[str, Any]], str]
) -> tuple[str | None, str | None, str | None]:
    """The links to newer jobs, to older ones, and to the rest of a search that ran out of time."""

    def page_at(**place: int | None) -> str | None:
        return None if None in place.values() else link(place)

    onward = page_at(before=page.cursor) if after is None else page_at(after=page.cursor)
    further, onward = (onward, None) if len(page.jobs) < size else (None, onward)
    if after is None:
        newer, older = page_at(after=before and before - 1), onward
    else:
        newer, older = onward, page_at(before=after + 1 if after > 0 else None)
    return newer, older, further


def row_view(job: Job[Any]) -> View:
    row = job_row(job)
    event, at = _latest_event(row)
    error = "" if job.state == "done" else error_summary(job.last_error, job.error_type)
    return {"job": job, "arguments": _arguments_text(row), "event": event, "at": at, "error": error}


def _latest_event(row: JobRow) -> tuple[str, Micros | None]:
    if row.ended_at is not None:
        return "died" if row.phase == "dead" else "finished", row.ended_at
    if row.phase == "processing" and row.claimed_at is not None:
        return "started", row.claimed_at
    if row.waiting_for is not None:
        waiting, deadline = _WAITS[read_wait(row.waiting_for).kind]
        return (waiting, None) if waits_for_ever(row) else (f"{waiting}; {deadline}", row.run_at)
    return "due", row.due_since


def _arguments_text(row: JobRow) -> str:
    """Each value is cut short by itself, so that a long one does not hide those after it."""
    arguments, encode = arguments_of(row), json.JSONEncoder(ensure_ascii=False).encode
    if not isinstance(arguments, dict):
        return shortened(encode(arguments), _ARGUMENTS_LENGTH)
    pairs = (f"{name}={shortened(encode(value), _VALUE_LENGTH)}" for name, value in arguments.items())
    return shortened(" ".join(pairs), _ARGUMENTS_LENGTH)
