"""The pages that list jobs: a search, a queue's jobs, the dead groups, and the count before a bulk change."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from alkstore._views import View, error_summary, shortened
from alkstore.dashboard._bulk import BULK_CHANGES
from alkstore.dashboard._charts import column_chart
from alkstore.dashboard._pages import CHART_MINUTES, PAGE_SIZE, served_queues
from alkstore.dashboard._query import STATES, Query
from alkstore.dashboard._rendering import link, render, sentence
from alkstore.dashboard._state import admin_of, dashboard_of, number
from alkstore_app.services.jobs.search import DeadGroup
from alkstore_domain.errors import InvalidArgument, JobNotFound
from alkstore_domain.jobs.job import Job, JobRow, QueueStats, job_row, read_wait
from alkstore_domain.jobs.search import JobFilter, arguments_of
from alkstore_domain.monitoring.runs import waits_for_ever
from alkstore_domain.units import Micros

BUDGET_S = 0.5
_COUNT_BUDGET_S = 10.0
_MOST_GROUPS = 200
_ARGUMENTS_LENGTH = 200
_VALUE_LENGTH = 60
# A list does not name the wait, since under a mask it has not read the values that the name may quote.
_WAITS = {
    "sleep": ("waiting in a sleep", "ends"),
    "receive": ("waiting for a signal", "times out"),
    "join": ("waiting for children", "times out"),
}


class Listing(NamedTuple):
    """One page of a search. The last four are links, and `further` is there only if the search ran out of time."""

    jobs: list[View]
    looked_at: int
    reached: int | None
    first: str
    previous: str | None
    next: str | None
    further: str | None


def filter_of(request: Request, query: Query) -> JobFilter:
    return query.to_filter(admin_of(request).now(), dashboard_of(request).mask)


def jobs(request: Request) -> Response:
    admin, query = admin_of(request), query_of(request)
    if by_id := re.fullmatch(r"\s*#(\d+)\s*", query.q):
        return RedirectResponse(link(request, "/job", id=by_id[1]), 303)
    tasks = sorted({task for worker in admin.workers() for task in worker.tasks})
    form: dict[str, Any] = {
        "query": query,
        "states": STATES,
        "suggestions": {"queue": admin.queue_names(), "task": tasks},
    }
    try:
        listing = _listing(request, query, "/jobs", query.parameters())
    except InvalidArgument as error:  # the form stays, so that the mistake can be corrected
        return render(request, "jobs", 400, problem=sentence(error), **form)
    return render(request, "jobs", problem=None, job_with_id=_job_with_id(request, query.q), **form, **listing)


def queue(request: Request) -> Response:
    admin, parameters = admin_of(request), request.query_params
    stats = admin.stats(parameters.get("name", ""))
    query = Query(queue=stats.name, state=parameters.get("state") or "pending")
    listing = _listing(request, query, "/queue", {"name": stats.name, "state": query.state})
    served = served_queues(admin)
    known, chart = {*admin.queue_names(), *served}, column_chart(admin.counts(stats.name, CHART_MINUTES))
    return render(
        request,
        "queue",
        queue=stats,
        query=query,
        chart=chart,
        exists=stats.name in known or chart.peak > 0,
        similar=get_close_matches(stats.name, known),
        halting=list(_halted_keys(request, stats)),
        backlogs=admin.fair_backlogs(stats) if dashboard_of(request).may_name_keys else {},
        is_served=stats.name in served,
        **listing,
    )


def dead(request: Request) -> Response:
    admin = admin_of(request)
    groups, complete = admin.dead_groups(filter_of(request, Query()), BUDGET_S)
    return render(
        request,
        "dead",
        groups=[_group_view(group) for group in groups[:_MOST_GROUPS]],
        complete=complete,
        has_more=len(groups) > _MOST_GROUPS,
        now=admin.now(),
    )


def confirm(request: Request) -> Response:
    admin, query, name = admin_of(request), query_of(request), request.query_params.get("change", "")
    if (change := BULK_CHANGES.get(name)) is None:
        raise HTTPException(400, f"The change must be one of {', '.join(BULK_CHANGES)}.")
    through = admin.last_job_id()
    tally = admin.count_changes(filter_of(request, query), change.action, through, _COUNT_BUDGET_S)
    # It is not refreshed, since the count that a person approves must hold still.
    return render(
        request, "confirm", query=query, name=name, change=change, tally=tally, through=through, refreshes=False
    )


def query_of(request: Request) -> Query:
    return Query.of(request.query_params)._replace(without=",".join(request.query_params.getlist("without")))


def _listing(request: Request, query: Query, path: str, own: dict[str, str]) -> dict[str, Any]:
    """The values that job_list.html needs. `own` are the parameters that every page of this list shares."""
    admin, parameters = admin_of(request), request.query_params
    before, after = (number(name, parameters[name]) if name in parameters else None for name in ("before", "after"))
    wanted = filter_of(request, query)
    page = admin.search(wanted, before, PAGE_SIZE, BUDGET_S, after=after)

    def page_at(**place: int | None) -> str | None:
        return None if None in place.values() else link(request, path, **own, **place)

    onward = page_at(before=page.cursor) if after is None else page_at(after=page.cursor)
    further, onward = (onward, None) if len(page.jobs) < PAGE_SIZE else (None, onward)
    if after is None:
        newer, older = page_at(after=before and before - 1), onward
    else:
        newer, older = onward, page_at(before=after + 1 if after > 0 else None)
    rows = [row_view(job) for job in page.jobs]
    state = "waiting" if wanted.only_waiting else "scheduled" if wanted.due_after is not None else wanted.state
    return {
        "found": Listing(rows, page.looked_at, page.cursor, link(request, path, **own), newer, older, further),
        "changes": {name: change for name, change in BULK_CHANGES.items() if state in change.states},
        "now": admin.now(),
    }


def _halted_keys(request: Request, queue: QueueStats) -> Iterator[tuple[str | None, int]]:
    """Each job is read whole, since its key may quote a masked argument."""
    for job_id in admin_of(request).halted_keys(queue).values():
        with suppress(JobNotFound):
            yield dashboard_of(request).listed(admin_of(request).job(job_id)).order_key, job_id


def _job_with_id(request: Request, text: str) -> int | None:
    try:
        return admin_of(request).job(int(text)).id
    except (ValueError, JobNotFound):
        return None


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


def _group_view(group: DeadGroup) -> View:
    lacking = ",".join(name for name in ("task", "error_type") if getattr(group, name) is None)
    query = Query("", group.queue, group.task or "", "dead", group.error_type or "", without=lacking)
    return group._asdict() | {"parameters": query.parameters()}
