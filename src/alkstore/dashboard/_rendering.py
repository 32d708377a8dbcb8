"""From a page's data to its HTML."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from alkstore._views import age, control_text, pretty, printable
from alkstore.dashboard._guard import CSRF_COOKIE
from alkstore_domain.monitoring.records import ATTEMPT_OUTCOMES, OutcomeCounts
from alkstore_domain.units import Micros, to_datetime


class Bar(NamedTuple):
    """One part of one minute's column, in a chart that is 100 high."""

    x: int
    y: float
    height: float
    outcome: str
    title: str


class Chart(NamedTuple):
    width: int
    peak: int
    totals: OutcomeCounts
    bars: list[Bar]


def chart(history: Mapping[Micros, OutcomeCounts]) -> Chart:
    peak, bars = max(map(sum, history.values())), []
    for x, (minute, counts) in enumerate(history.items()):
        y = 100.0
        for outcome, count in zip(ATTEMPT_OUTCOMES, counts, strict=True):
            if count:
                y -= (height := count * 100 / peak)
                bars.append(
                    Bar(
                        x,
                        round(y, 2),
                        round(height, 2),
                        outcome,
                        f"{to_datetime(minute):%H:%M} UTC: {count:,} {outcome}",
                    )
                )
    return Chart(len(history), peak, OutcomeCounts(*map(sum, zip(*history.values(), strict=True))), bars)


def link(request: Request, path: str, **query: object) -> str:
    """Names go in the query, since any character may be in one. The dashboard may be mounted anywhere."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{quote(request.scope.get('root_path', ''))}{path}{'?' if given else ''}{given}"


def _relative(when: str | datetime, now: Micros) -> str:
    seconds = (datetime.fromisoformat(str(when)) - to_datetime(now)).total_seconds()
    return f"in {age(seconds)}" if seconds >= 0.5 else f"{age(abs(seconds))} ago"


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
_templates.filters.update(age=age, gate=control_text, pretty=pretty, relative=_relative, number="{:,}".format)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    csrf = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe()
    page = _templates.get_template(f"{template}.html").render(
        link=lambda path, **query: link(request, path, **query),
        csrf=csrf,
        read_only=request.app.state.read_only,
        **values,
    )
    response = HTMLResponse(page, status)
    if csrf != request.cookies.get(CSRF_COOKIE):
        response.set_cookie(CSRF_COOKIE, csrf, path=link(request, "/"), httponly=True, samesite="lax")
    return response
