"""One job's page, and its raw parts."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from alkstore._views import job_view
from alkstore.dashboard._query import meta_term
from alkstore.dashboard._rendering import render
from alkstore.dashboard._state import admin_of, dashboard_of, number
from alkstore_domain.jobs.history import read_history
from alkstore_domain.jobs.job import job_row


def job_id_of(request: Request) -> int:
    return number("The job's id", request.query_params.get("id", ""))


def job(request: Request) -> Response:
    admin, job_id = admin_of(request), job_id_of(request)
    shown = dashboard_of(request).job(job_id)
    row, now = job_row(shown), admin.now()
    is_pending = shown.state == "pending"
    return render(
        request,
        "job",
        job=job_view(shown),
        history=read_history(row.history),
        obstacles=admin.obstacles(admin.job(job_id)) if is_pending else [],
        queue=admin.queue(row.queue).stats() if is_pending else None,
        is_delayed=is_pending and row.run_at > now,
        has_lapsed=row.claim_expires_at is not None and row.claim_expires_at <= now,
        meta_term=meta_term,
        now=now,
    )


def raw(request: Request) -> Response:
    """The whole of the payload or the result, however long, as JSON."""
    parts = ("payload", "result")
    if (part := request.query_params.get("part", "payload")) not in parts:
        raise HTTPException(400, f"The part must be one of {', '.join(parts)}.")
    value = job_view(dashboard_of(request).job(job_id_of(request)))[part]
    return PlainTextResponse(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))
