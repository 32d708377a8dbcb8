"""From a page's data to its HTML."""

import json
import re
import secrets
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from alkstore._views import age, control_text, error_summary, jobs_in, pretty, printable, shortened
from alkstore.dashboard import _times
from alkstore.dashboard._guard import CSRF_COOKIE
from alkstore.dashboard._notices import NOTICE_COOKIE, notice_for
from alkstore.dashboard._state import dashboard_of

_PREVIEW_LENGTH = 80
_OWN_ADDRESS = re.compile(r"/[a-z]*(\?[!-~]*)?")


def link(request: Request, path: str, /, **query: object) -> str:
    """Names go in the query, since any character may be in one. The dashboard may be mounted anywhere."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{quote(request.scope.get('root_path', ''))}{path}{'?' if given else ''}{given}"


def here(request: Request) -> str:
    """This page's address within the dashboard, for a link or a form to pass on as `back`."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    return f"{path}?{urlencode(request.query_params.multi_items())}".removesuffix("?")


def back_to(request: Request) -> str | None:
    """The address in `back`, if it is a page of the dashboard's. A link must not be able to send the user elsewhere."""
    given = request.query_params.get("back", "")
    return given if _OWN_ADDRESS.fullmatch(given) else None


def back_link(request: Request) -> str | None:
    address = back_to(request)
    return address and link(request, address)


def job_count(count: int) -> str:
    return f"{count:,} job{'' if count == 1 else 's'}"


def _as_text(value: object) -> object:
    return printable(value, lines=True) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("alkstore.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    age=age,
    clock=_times.clock,
    duration=_times.duration,
    gate=control_text,
    iso=_times.iso,
    jobs=job_count,
    number="{:,}".format,
    jobs_in=jobs_in,
    pretty=pretty,
    preview=lambda value: shortened(json.dumps(value, ensure_ascii=False), _PREVIEW_LENGTH),
    relative=_times.relative,
    summary=error_summary,
)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    csrf, notice = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe(), notice_for(request)
    common = {
        "link": partial(link, request),
        "here": here(request),
        "back": back_link(request),
        "back_to": back_to(request),
        "csrf": csrf,
        "notice": notice,
        "read_only": dashboard_of(request).read_only,
        "status": status,
        "refreshes": request.method == "GET"
        and (status == HTTPStatus.OK or status >= HTTPStatus.INTERNAL_SERVER_ERROR),
    }
    response = HTMLResponse(_templates.get_template(f"{template}.html").render(common | values), status)
    if csrf != request.cookies.get(CSRF_COOKIE):
        response.set_cookie(CSRF_COOKIE, csrf, path=link(request, "/"), httponly=True, samesite="lax")
    if notice is not None:
        response.delete_cookie(NOTICE_COOKIE, path=link(request, "/"))
    return response
