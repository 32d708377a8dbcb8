"""The pages that list jobs: a search, a queue's jobs, the dead groups, and the count before a bulk change."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from alkstore._listing import page_links, row_view
from alkstore._query import STATES, Query
from alkstore._views import View, sentence
from alkstore.dashboard._bulk import BULK_CHANGES
from alkstore.dashboard._charts import column_chart
from alkstore.dashboard._masking import masked
from alkstore.dashboard._pages import CHART_MINUTES, PAGE_SIZE, served_queues
from alkstore.dashboard._rendering import link, render
from alkstore.dashboard._state import admin_of, dashboard_of, number
from alkstore_app.services.jobs.search import DeadGroup
from alkstore_domain.errors import InvalidArgument, JobNotFound
from alkstore_domain.jobs.job import QueueStats
from alkstore_domain.jobs.search import JobFilter

BUDGET_S = 0.5
_COUNT_BUDGET_S = 10.0
_MOST_GROUPS = 200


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
    mask = dashboard_of(request).mask
    return query.to_filter(admin_of(request).now(), None if mask is None else partial(masked, mask=mask))


def jobs(request: Request) -> Response:
    admin, query = admin_of(request), query_of(request)
    if job_id := query.job_id():
        return RedirectResponse(link(request, "/job", id=job_id), 303)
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

    newer, older, further = page_links(page, PAGE_SIZE, before, after, lambda at: link(request, path, **own, **at))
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


def _group_view(group: DeadGroup) -> View:
    lacking = ",".join(name for name in ("task", "error_type") if getattr(group, name) is None)
    query = Query("", group.queue, group.task or "", "dead", group.error_type or "", without=lacking)
    return group._asdict() | {"parameters": query.parameters()}
