"""The dashboard's routes."""

from collections.abc import Iterable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from alkstore._views import sentence
from alkstore.dashboard import _job_lists, _job_page, _pages, _run_pages, _task_pages
from alkstore.dashboard._actions import ACTIONS, Conflict, act
from alkstore.dashboard._guard import Guard
from alkstore.dashboard._masking import Mask
from alkstore.dashboard._rendering import render
from alkstore.dashboard._state import Dashboard
from alkstore_app.api.store import Store
from alkstore_domain.errors import AlkstoreError, InvalidArgument, JobNotFound

_SHORTEST_TOKEN = 16
_PAGES = {
    "/": _pages.queues,
    "/queue": _job_lists.queue,
    "/jobs": _job_lists.jobs,
    "/jobs/confirm": _job_lists.confirm,
    "/dead": _job_lists.dead,
    "/job": _job_page.job,
    "/job/raw": _job_page.raw,
    "/children": _run_pages.children,
    "/tasks": _task_pages.tasks,
    "/task": _task_pages.task,
    "/streams": _pages.streams,
    "/schedules": _pages.schedules,
    "/locks": _pages.locks,
    "/workers": _pages.workers,
    "/metrics": _pages.metrics,
    "/health": _pages.health,
}
_STATIC = StaticFiles(packages=[("alkstore.dashboard", "static")])


def create_app(
    store: Store,
    *,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    read_only: bool = False,
    mask: Mask | None = None,
) -> ASGIApp:
    """An ASGI app that can be mounted under any path.

    Without a `token` it answers only loopback clients. With one, that is the password of HTTP Basic authentication,
    or a bearer token. `allowed_hosts` are the names that it is reached by, other than loopback's.

    `mask(name)` says whether to hide the value of an argument, a step or a signal, or of a key at any depth of a
    payload, result, progress or meta.
    """
    if not isinstance(store, Store):
        raise InvalidArgument("the dashboard takes a Store, such as app.store; it calls it on threads")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise InvalidArgument(f"the token must have at least {_SHORTEST_TOKEN} characters; try `openssl rand -hex 16`")
    if isinstance(allowed_hosts, str):
        raise InvalidArgument(f"allowed_hosts must be a list of names, such as [{allowed_hosts!r}]")
    if mask is not None and not callable(mask):
        raise InvalidArgument('mask must be a function of a name, such as lambda name: name == "password"')
    app = Starlette(
        routes=[
            *(Route(path, page) for path, page in _PAGES.items()),
            *(Route(path, partial(act, action), methods=["POST"]) for path, action in ACTIONS.items()),
            Route("/static/{name}", _static),
        ],
        middleware=[Middleware(Guard, token, list(allowed_hosts))],
        exception_handlers={HTTPException: _error_page, AlkstoreError: _error_page},
    )
    app.state.dashboard = Dashboard(store, mask, read_only=read_only)
    return app


async def _static(request: Request) -> Response:
    """Not a Mount, which would add its own path to the links of an error page."""
    if "\0" in (name := request.path_params["name"]):  # older Starlettes pass it to the file system, which raises
        raise HTTPException(404)
    return await _STATIC.get_response(name, request.scope)


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        job = error.job if isinstance(error, Conflict) else None
        response = render(request, "error", error.status_code, message=error.detail, job=job)
        response.headers.update(error.headers or {})
        return response
    status = 404 if isinstance(error, JobNotFound) else 400 if isinstance(error, InvalidArgument) else 503
    return render(request, "error", status, message=sentence(error), job=None)
