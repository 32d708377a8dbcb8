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

from alkstore.dashboard import _pages
from alkstore.dashboard._actions import ACTIONS, act
from alkstore.dashboard._guard import Guard
from alkstore.dashboard._rendering import render
from alkstore_app.admin import Admin
from alkstore_app.api.store import Store
from alkstore_domain.errors import AlkstoreError, InvalidArgument, JobNotFound

_SHORTEST_TOKEN = 16
_PAGES = ("queue", "job", "streams", "schedules", "locks", "workers", "metrics", "health")
_STATIC = StaticFiles(packages=[("alkstore.dashboard", "static")])


def create_app(
    store: Store, *, token: str | None = None, allowed_hosts: Iterable[str] = (), read_only: bool = False
) -> ASGIApp:
    """An ASGI app that can be mounted under any path.

    Without a `token` it answers only loopback clients. With one, that is the password of HTTP Basic authentication,
    or a bearer token. `allowed_hosts` are the names that it is reached by, other than loopback's.
    """
    if not isinstance(store, Store):
        raise InvalidArgument("the dashboard takes a Store, such as app.store; it calls it on threads")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise InvalidArgument(f"the token must have at least {_SHORTEST_TOKEN} characters; try `openssl rand -hex 16`")
    if isinstance(allowed_hosts, str):
        raise InvalidArgument(f"allowed_hosts must be a list of names, such as [{allowed_hosts!r}]")
    app = Starlette(
        routes=[
            Route("/", _pages.queues),
            *(Route(f"/{page}", getattr(_pages, page)) for page in _PAGES),
            *(Route(path, partial(act, action), methods=["POST"]) for path, action in ACTIONS.items()),
            Route("/static/{name}", _static),
        ],
        middleware=[Middleware(Guard, token, list(allowed_hosts))],
        exception_handlers={HTTPException: _error_page, AlkstoreError: _error_page},
    )
    app.state.admin, app.state.read_only = Admin(store), read_only
    return app


async def _static(request: Request) -> Response:
    """Not a Mount, which would add its own path to the links of an error page."""
    if "\0" in (name := request.path_params["name"]):  # older Starlettes pass it to the file system, which raises
        raise HTTPException(404)
    return await _STATIC.get_response(name, request.scope)


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = render(request, "error", error.status_code, message=error.detail)
        response.headers.update(error.headers or {})
        return response
    status = 404 if isinstance(error, JobNotFound) else 400 if isinstance(error, InvalidArgument) else 503
    return render(request, "error", status, message=f"{str(error)[:1].upper()}{str(error)[1:]}.")
