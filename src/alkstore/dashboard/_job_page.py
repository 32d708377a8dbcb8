"""One job's page, and its raw parts."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from alkstore._query import meta_term
from alkstore._views import job_view, step_view
from alkstore.dashboard._rendering import render
from alkstore.dashboard._run_pages import step_of, timeline
from alkstore.dashboard._state import admin_of, dashboard_of, job_id_of
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.history import read_history
from alkstore_domain.jobs.job import read_wait
from alkstore_domain.monitoring.runs import waits_for_ever


def job(request: Request) -> Response:
    admin = admin_of(request)
    stored = admin.job(job_id_of(request))
    shown, run = dashboard_of(request).run(stored)
    row, now = run.job, admin.now()
    is_pending = shown.state == "pending"
    return render(
        request,
        "job",
        job=job_view(shown),
        history=read_history(row.history),
        obstacles=admin.obstacles(stored) if is_pending else [],
        queue=admin.stats(row.queue) if is_pending else None,
        is_delayed=transitions.run_now(row, now) is not None,
        wait=None if row.waiting_for is None else read_wait(row.waiting_for),
        due_at=None if waits_for_ever(row) else row.due_since,
        has_lapsed=row.claim_expires_at is not None and row.claim_expires_at <= now,
        meta_term=meta_term,
        now=now,
        **timeline(request, run),
    )


def raw(request: Request) -> Response:
    """The whole of the payload, the result or a step's result, however long, as JSON."""
    parts = ("payload", "result")
    if (part := request.query_params.get("part", "payload")) not in parts:
        raise HTTPException(400, f"The part must be one of {', '.join(parts)}.")
    shown, run = dashboard_of(request).run(admin_of(request).job(job_id_of(request)))
    is_step = "step" in request.query_params
    value = step_view(run.job, step_of(request, run))["result"] if is_step else job_view(shown)[part]
    return PlainTextResponse(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))
