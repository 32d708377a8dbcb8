"""Our own connections, on psycopg's documented API alone. `libpq.py` has faster ones, which are preferred."""

import asyncio
import math
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import psycopg

from alkstore_adapters.common.execution import Request, SqlProgram, TxCommands
from alkstore_adapters.postgres.connection.replication import ReplicationWatch
from alkstore_domain.ports.runner import adrive, drive

T = TypeVar("T")
_Timer = threading.Timer | asyncio.TimerHandle


class Mode(NamedTuple):
    """How a connection gets our settings: once for its session or, behind a pooler, for each transaction."""

    pooler: bool
    setup: Sequence[str]
    tx: TxCommands
    begin_for_user: str


class ConnectionState:
    mode: Mode
    # Keepalives cannot tell that a proxy has stopped forwarding, because its host still answers them.
    silence_limit_s: float | None = None
    is_read_only = False
    reuse_until = math.inf
    released_at = -math.inf
    replication: ReplicationWatch


class Connection(ConnectionState, psycopg.Connection[Any]):
    def run(self, sql: str, arguments: Sequence[Any] | None = None) -> Any:
        """Returns the rows or, if there are none, how many were changed."""
        return self._send((sql, arguments))

    def _send(self, request: Request) -> Any:
        sql, arguments = request
        with _time_limit(self, _start_timer), psycopg.RawCursor(self) as cursor:
            cursor.execute(sql, _as_text(arguments))
            return cursor.rowcount if cursor.description is None else cursor.fetchall()

    def run_program(self, requests: SqlProgram[T]) -> T:
        return drive(requests, self._send)


class AsyncConnection(ConnectionState, psycopg.AsyncConnection[Any]):
    async def run(self, sql: str, arguments: Sequence[Any] | None = None) -> Any:
        with _time_limit(self, asyncio.get_running_loop().call_later):
            async with psycopg.AsyncRawCursor(self) as cursor:
                await cursor.execute(sql, _as_text(arguments))
                return cursor.rowcount if cursor.description is None else await cursor.fetchall()

    async def run_program(self, requests: SqlProgram[T]) -> T:
        return await adrive(requests, lambda request: self.run(*request))


def _as_text(arguments: Sequence[Any] | None) -> list[str | None] | None:
    """The SQL gives each parameter its type. psycopg would choose one by the value."""
    return None if arguments is None else [None if value is None else str(value) for value in arguments]


@contextmanager
def _time_limit(
    connection: Connection | AsyncConnection, call_later: Callable[[float, Callable[[], None]], _Timer]
) -> Iterator[None]:
    """A cursor has no timeout, so a timer shuts the socket down under it."""
    if connection.silence_limit_s is None:
        yield
        return
    # A duplicate, because libpq may close its own descriptor and the number may then be reused.
    with socket.socket(fileno=socket.dup(connection.fileno())) as duplicate:

        def shut_down() -> None:
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

        timer = call_later(connection.silence_limit_s, shut_down)
        try:
            yield
        finally:
            timer.cancel()


def _start_timer(seconds: float, function: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, function)
    timer.daemon = True
    timer.start()
    return timer
