"""A workflow's run: the steps on its job's page, and the list of a spawn's children."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from alkstore._listing import row_view
from alkstore._views import View, step_view
from alkstore.dashboard._pages import PAGE_SIZE
from alkstore.dashboard._rendering import back_to, link, render
from alkstore.dashboard._state import admin_of, dashboard_of, job_id_of, number
from alkstore_app.admin import MAX_SIGNALS
from alkstore_domain.monitoring.runs import CHILD_STATES, RunRecord
from alkstore_domain.units import SECOND
from alkstore_domain.workflows.steps import MAX_CHILDREN, StepRow

_CHILDREN_NAMED = 10


def step_of(request: Request, run: RunRecord) -> StepRow:
    """A URL gives a step's number, since its name may repeat, or quote a masked value."""
    wanted = number("The step", request.query_params.get("step", ""))
    if (step := next((step for step in run.steps if step.number == wanted), None)) is None:
        raise HTTPException(404, f"Job {run.job.id} has no such step. A retry may have forgotten it.")
    return step


def timeline(request: Request, run: RunRecord) -> View:
    """The values that steps.html needs. Unless the URL says otherwise, it shows the latest steps."""
    total = len(run.steps)
    start = _start(request, total, default=total - PAGE_SIZE)
    views, uncounted = [], MAX_CHILDREN
    # Latest first, because a page counts only so many children, and the latest are the ones that may be live.
    for position, step in reversed(list(enumerate(run.steps[start : start + PAGE_SIZE], start))):
        view = step_view(run.job, step)
        view.update(number=step.number, later=total - position - 1, children=None)
        view["took_s"] = None if step.ended_at is None else (step.ended_at - step.started_at) / SECOND
        if step.kind == "spawn" and (uncounted := uncounted - len(view["result"])) >= 0:
            states = admin_of(request).child_states(run.job.id, step)
            view["children"] = {"counts": _counts(states), "first": dict(islice(states.items(), _CHILDREN_NAMED))}
        views.append(view)
    return {
        "steps": views[::-1],
        "step_pages": _pages(request, "/job", start, total, id=run.job.id, back=back_to(request)),
        "signals": [signal._replace(payload=json.loads(signal.payload)) for signal in run.signals],
        "most_signals": MAX_SIGNALS,
    }


def children(request: Request) -> Response:
    dashboard, admin = dashboard_of(request), admin_of(request)
    parent, run = dashboard.run(admin.job(job_id_of(request)))
    if (step := step_of(request, run)).kind != "spawn":
        raise HTTPException(400, f"That step is a {step.kind}, and only a spawn has children.")
    if (state := request.query_params.get("state")) not in (None, *CHILD_STATES):
        raise HTTPException(400, f"The state must be one of {', '.join(CHILD_STATES)}.")
    states = admin.child_states(parent.id, step)
    ids = [child for child, its_state in states.items() if state in (None, its_state)]
    start = _start(request, len(ids), default=0)
    shown = ids[start : start + PAGE_SIZE]
    return render(
        request,
        "children",
        parent=parent,
        step=step,
        state=state,
        counts=_counts(states),
        children=[(child, states[child]) for child in shown],
        rows={job.id: row_view(dashboard.listed(job)) for job in admin.jobs(shown)},
        pages=_pages(request, "/children", start, len(ids), id=parent.id, step=step.number, state=state),
        now=admin.now(),
    )


def _counts(states: Mapping[int, str]) -> dict[str, int]:
    counts = Counter(states.values())
    return {state: counts[state] for state in CHILD_STATES}


def _start(request: Request, total: int, default: int) -> int:
    """A list may have shrunk since its link was made, so a place past its end gives the last page."""
    start = number("start", request.query_params["start"]) if "start" in request.query_params else default
    return max(0, start if start < total else total - PAGE_SIZE)


def _pages(request: Request, path: str, start: int, total: int, **own: object) -> View:
    places = {"First": 0, "Previous": max(0, start - PAGE_SIZE)} if start else {}
    if start + PAGE_SIZE < total:
        places |= {"Next": start + PAGE_SIZE, "Last": total - PAGE_SIZE}
    links = {label: link(request, path, **own, start=place) for label, place in places.items()}
    return {"first": start + 1, "last": min(total, start + PAGE_SIZE), "total": total, "links": links}
