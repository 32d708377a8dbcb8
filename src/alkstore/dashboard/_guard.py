"""Who may reach the dashboard, and what a browser may do with its pages."""

import base64
import ipaddress
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CSRF_COOKIE = "alkstore_csrf"

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, allowed_hosts: Iterable[str]) -> None:
        self._app = app
        self._token = token
        self._hosts = {host.lower() for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(HTTPConnection(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_hardened)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        is_local = request.client is None or is_loopback(request.client.host)
        # A proxy on this host makes every client look local.
        is_proxied = any(header in request.headers for header in _PROXY_HEADERS)
        if self._token is None and (is_proxied or not is_local):
            return PlainTextResponse("Without a token, the dashboard answers only on loopback, and no proxy.", 403)
        if request.scope["path"].removeprefix(request.scope.get("root_path", "")) == "/health":
            return None  # a probe has no password, and knows the host only by its address
        # Any site can point a name of its own at 127.0.0.1, so a local peer proves nothing by itself.
        host = _hostname(request.headers.get("host", ""))
        if not is_loopback(host) and host not in self._hosts:
            return PlainTextResponse("This host name is not allowed; add it with --allow-host or allowed_hosts=.", 400)
        if self._token is not None and not secrets.compare_digest(_password(request), self._token.encode()):
            return PlainTextResponse("The token is the password.", 401, {"WWW-Authenticate": 'Basic realm="alkstore"'})
        return None


def check_same_origin(request: HTTPConnection, submitted: str) -> None:
    """The cookie alone would not do: every port of a host shares its cookies."""
    cookie, origin, site = (
        request.cookies.get(CSRF_COOKIE),
        request.headers.get("origin"),
        request.headers.get("sec-fetch-site"),
    )
    if site is not None:
        is_ours = site == "same-origin"
    else:
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours or not cookie or not secrets.compare_digest(cookie.encode(), submitted.encode()):
        raise HTTPException(403, "This form did not come from the dashboard. Reload the page, and try again.")


def _hostname(header: str) -> str:
    try:
        return "" if "@" in header else urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _password(request: HTTPConnection) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
