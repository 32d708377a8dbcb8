"""Where a store connects, and as whom. The URL may change, as when its password rotates."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from alkstore_domain.errors import InvalidArgument

log = logging.getLogger("alkstore")

# The URL function may call a secrets service, which an outage should not flood.
_ASK_EVERY_S = 1.0


class Address:
    def __init__(self, url: str, current_url: Callable[[], str] | None = None) -> None:
        self.parameters = _parse(url)
        self._current_url = current_url
        self._ask_at = -math.inf
        self._is_failing = False

    def alternative(self, url: str) -> "Address":
        """A second URL for the same database. If it has the same login, it picks up that login's changes."""
        current_url = self._current_url
        if current_url is None or _login(_parse(url)) != _login(self.parameters):
            return Address(url)
        return Address(url, lambda: make_conninfo(url, **_login(_parse(current_url()))))

    def refresh(self) -> None:
        """Call after any failure to connect: libpq gives no code that tells a refused login from the rest."""
        if self._current_url is None or time.monotonic() < self._ask_at:
            return
        self._ask_at = time.monotonic() + _ASK_EVERY_S
        try:
            parameters = _parse(self._current_url())
        except (Exception, SystemExit) as error:  # its message may contain a password
            self._warn(f"failed with {type(error).__name__}")
            return
        if parameters.get("dbname") != self.parameters.get("dbname"):
            self._warn("named another database")
            return
        self.parameters, self._is_failing = parameters, False

    def _warn(self, problem: str) -> None:
        if not self._is_failing:
            log.warning("the URL function %s; keeping the last URL, and asking again while connecting fails", problem)
        self._is_failing = True


def _login(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: parameters.get(name) for name in ("user", "password")}


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, and that may be a password. So its message is dropped."""
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        parameters = None
    if parameters is not None:
        hosts = str(parameters.get("host", "")).split(",")
        has_stray_at = any("@" in host and not host.startswith(("/", "@")) for host in hosts)
        ports_are_numbers = all(port.isdigit() for port in str(parameters.get("port", "")).split(",") if port)
        if ports_are_numbers and not has_stray_at and "@" not in str(parameters.get("dbname", "")):
            return parameters
    raise InvalidArgument(
        "the Postgres URL is malformed; write postgresql://user:password@host:port/database with only libpq's"
        " own query parameters, and percent-encode any @, / or % in the password"
    )
