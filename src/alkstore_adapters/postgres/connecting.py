"""How our own connections are made, and set up."""

import asyncio
import math
import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.waiting import wait_async

from alkstore_adapters.common.scripts import Brackets
from alkstore_adapters.postgres.wire import Wire
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.settings import Settings

T = TypeVar("T")

# How much longer than a lock wait a server may say nothing, before we take the connection for dead.
_SILENCE_MARGIN_S = 5.0
# A process that freezes inside one of our transactions lets go of its locks after this long.
_FROZEN_AFTER_MS = 5000
_STOP_WAIT_S = 2.0
_TICK_S = 0.1
_LONGEST_SETTING_MS = 2**31 - 1

# Our statements are written for their indexes. A queue's table swings between empty and huge, so a plan that
# trusted the statistics of one moment would be ruinous at the next.
_PLANNER = {"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_sort": "off", "jit": "off"}


def _unless_silent(exchange: Generator[Any, Any, T], limit_s: float | None) -> Generator[Any, Any, T]:
    """Keepalives cannot tell that a proxy has stopped forwarding, because its host still answers them."""
    silent_since = None
    try:
        wanted = next(exchange)
        while True:
            ready = yield wanted
            if ready or limit_s is None:
                silent_since = None
            elif silent_since is None:
                silent_since = time.monotonic()
            elif time.monotonic() - silent_since > limit_s:
                raise psycopg.OperationalError(f"the server said nothing for {limit_s:g} s")
            wanted = exchange.send(ready)
    except StopIteration as finished:
        result: T = finished.value
        return result


class Connection(psycopg.Connection[Any]):
    silence_limit_s: float | None = None
    wire: Wire

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(_unless_silent(gen, self.silence_limit_s), *args, **kwargs)


class AsyncConnection(psycopg.AsyncConnection[Any]):
    silence_limit_s: float | None = None
    wire: Wire

    async def wait(self, gen: Any, *_: Any, **__: Any) -> Any:
        """Unlike psycopg's, this outlasts a second cancel, which would leave the statement running unseen."""
        exchange = _unless_silent(gen, self.silence_limit_s)
        try:
            return await wait_async(exchange, self.pgconn.socket, interval=_TICK_S)
        except asyncio.CancelledError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                stopping = asyncio.create_task(self._stop(exchange))
                while not stopping.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([stopping])
            raise

    async def _stop(self, exchange: Generator[Any, Any, Any]) -> None:
        """A connection that does not stop in time stays busy, and so the pool closes it."""
        with suppress(psycopg.Error, TimeoutError):
            async with asyncio.timeout(_STOP_WAIT_S):
                await self.cancel_safe(timeout=_STOP_WAIT_S)
                await wait_async(exchange, self.pgconn.socket, interval=_TICK_S)


class Connector:
    def __init__(self, url: str, settings: Settings, application_name: str = "alkstore") -> None:
        self.pooler = settings.pooler
        self.busy_timeout_s = settings.busy_timeout_s
        self.silence_limit_s = settings.busy_timeout_s + _SILENCE_MARGIN_S
        self._parameters: dict[str, Any] = {
            "application_name": application_name,
            "connect_timeout": max(2, min(math.ceil(settings.busy_timeout_s), 60)),
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            **_parse(url),
            "client_encoding": "utf8",
        }
        lock_timeout = {"lock_timeout": min(max(1, round(settings.busy_timeout_s * 1000)), _LONGEST_SETTING_MS)}
        begin = "BEGIN ISOLATION LEVEL READ COMMITTED;"
        thaw = {"idle_in_transaction_session_timeout": _FROZEN_AFTER_MS}
        ours: Mapping[str, object]
        users: Mapping[str, object]
        if settings.pooler:
            self._setup = ""
            ours, users = {**lock_timeout, **_PLANNER, **thaw}, lock_timeout
        else:
            session = {
                "default_transaction_isolation": "'read committed'",
                "plan_cache_mode": "force_generic_plan",
            }
            self._setup = _set("SET", {**lock_timeout, **_PLANNER, **session})
            # The user's SQL gets the server's planner, and no plan made under it is kept for ours.
            ours, users = thaw, {**dict.fromkeys(_PLANNER, "DEFAULT"), "plan_cache_mode": "force_custom_plan"}
        self.brackets = Brackets([begin + _set("SET LOCAL", ours)], ["COMMIT"], ["ROLLBACK"])
        self.begin_for_user = begin + _set("SET LOCAL", users)

    def connect(self, within_s: float | None = None) -> Connection:
        hurry: dict[str, Any] = {} if within_s is None else {"connect_timeout": max(2, math.ceil(within_s))}
        connection = Connection.connect(autocommit=True, **self._parameters | hurry)
        try:
            self._prepare(connection)
            connection.silence_limit_s = within_s or self.silence_limit_s
            if self._setup:
                connection.execute(self._setup, prepare=False)
        except BaseException:
            connection.close()
            raise
        return connection

    async def aconnect(self) -> AsyncConnection:
        connection = await AsyncConnection.connect(autocommit=True, **self._parameters)
        try:
            self._prepare(connection)
            if self._setup:
                await connection.execute(self._setup, prepare=False)
        except BaseException:
            await connection.close()
            raise
        return connection

    def _prepare(self, connection: Connection | AsyncConnection) -> None:
        connection.silence_limit_s = self.silence_limit_s
        connection.prepare_threshold = None
        connection.wire = Wire(connection, prepare=not self.pooler)


def _set(command: str, settings: Mapping[str, object]) -> str:
    return "".join(f" {command} {name} TO {value};" for name, value in settings.items())


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, and that may be a password. So its message is dropped."""
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        parameters = None
    if parameters is not None:
        places = str(parameters.get("host", "")).split(",")
        has_stray_at = any("@" in host and not host.startswith(("/", "@")) for host in places)
        ports_are_numbers = all(port.isdigit() for port in str(parameters.get("port", "")).split(",") if port)
        if ports_are_numbers and not has_stray_at and "@" not in str(parameters.get("dbname", "")):
            return parameters
    raise InvalidArgument(
        "the Postgres URL is malformed; write postgresql://user:password@host:port/database with only libpq's"
        " own query parameters, and percent-encode any @, / or % in the password"
    )
