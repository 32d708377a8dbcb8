"""The changes that the dashboard can make. Each is a form's POST, answered with a redirect."""

from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from alkstore.dashboard._guard import check_same_origin
from alkstore.dashboard._pages import admin_of, number
from alkstore.dashboard._rendering import link

_LARGEST_FORM = 8192

Form = Mapping[str, str]


def _requeue(request: Request, form: Form) -> str:
    admin = admin_of(request)
    job = admin.job(number("The job's id", form.get("id", "")))
    if not admin.queue(job.queue).requeue(job.id):
        raise HTTPException(409, f"Job {job.id} is no longer dead, or a live job has its unique key.")
    # A job that is deleted when done might be gone before its page loads.
    return link(request, "/job", id=job.id) if job.done_retention_s else link(request, "/queue", name=job.queue)


def _cancel(request: Request, form: Form) -> str:
    admin = admin_of(request)
    job = admin.job(number("The job's id", form.get("id", "")))
    if not admin.queue(job.queue).cancel(job.id):
        raise HTTPException(409, f"Job {job.id} has already ended.")
    return link(request, "/queue", name=job.queue, state=job.state)


def _pause(request: Request, form: Form) -> str:
    admin_of(request).queue(form.get("name", "")).pause()
    return link(request, "/queue", name=form["name"])


def _resume(request: Request, form: Form) -> str:
    admin_of(request).queue(form.get("name", "")).resume()
    return link(request, "/queue", name=form["name"])


ACTIONS: dict[str, Callable[[Request, Form], str]] = {
    "/job/requeue": _requeue,
    "/job/cancel": _cancel,
    "/queue/pause": _pause,
    "/queue/resume": _resume,
}


async def act(action: Callable[[Request, Form], str], request: Request) -> Response:
    if request.app.state.read_only:
        raise HTTPException(403, "This dashboard is read-only.")
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _LARGEST_FORM:
            raise HTTPException(413, "The form is too large.")
    check_same_origin(request, dict(parse_qsl(body.decode(errors="replace"))).get("csrf", ""))
    # Its arguments are in the URL, where a name's line breaks are not rewritten as they are in a form's fields.
    return RedirectResponse(await run_in_threadpool(action, request, request.query_params), 303)
