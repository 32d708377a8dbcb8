"""Connections that send our own statements through psycopg's libpq layer.

A cursor adapts each parameter by its type and keeps state that we never read, which doubles the client's share of a
short statement. Our parameters are only text, integers and booleans, and the SQL gives their types.

All that we use of psycopg's undocumented parts is in this module. If one is missing, importing the module fails.
"""

import asyncio
import hashlib
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import psycopg
from psycopg import abc, errors
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.generators import execute
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import wait_async

from alkstore_adapters.common.execution import Request
from alkstore_adapters.postgres.connection.base import AsyncConnection, Connection

T = TypeVar("T")

_wait, _set_pgresult, _load_rows = psycopg.Connection.wait, Transformer.set_pgresult, Transformer.load_rows

_TUPLES_OK, _FATAL_ERROR = int(ExecStatus.TUPLES_OK), int(ExecStatus.FATAL_ERROR)
_BINARY = int(Format.BINARY)  # for results, so that neither side converts a job's many integers to or from text
_STOP_WAIT_S = 2.0
_CHECK_EVERY_S = 0.1


class LibpqConnection(Connection):
    @cached_property
    def _client(self) -> "_Client":
        return _Client(self.pgconn)

    def _send(self, request: Request) -> Any:
        exchange = self._client.exchange(*request, prepare=not self.mode.pooler)
        return _wait(self, _with_silence_limit(exchange, self.silence_limit_s))

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return _wait(self, _with_silence_limit(gen, self.silence_limit_s), *args, **kwargs)


class AsyncLibpqConnection(AsyncConnection):
    @cached_property
    def _client(self) -> "_Client":
        return _Client(self.pgconn)

    async def run(self, sql: str, arguments: Sequence[Any] | None = None) -> Any:
        return await self.wait(self._client.exchange(sql, arguments, prepare=not self.mode.pooler))

    async def wait(self, gen: Any, *_: Any, **__: Any) -> Any:
        """Unlike psycopg's, this survives a second cancel, which would otherwise leave the statement running."""
        exchange = _with_silence_limit(gen, self.silence_limit_s)
        try:
            return await wait_async(exchange, self.pgconn.socket, interval=_CHECK_EVERY_S)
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
                await wait_async(exchange, self.pgconn.socket, interval=_CHECK_EVERY_S)


def _with_silence_limit(exchange: Generator[Any, Any, T], limit_s: float | None) -> Generator[Any, Any, T]:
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


class _Client:
    def __init__(self, pgconn: PGconn) -> None:
        self._pgconn = pgconn
        # Kept by statement, since choosing a loader for each of a job's columns takes longer than loading the job.
        self._loaders: dict[str, abc.Transformer] = {}
        self._prepared: dict[str, bytes] = {}

    def exchange(self, sql: str, arguments: Sequence[Any] | None, *, prepare: bool) -> Generator[Any, Any, Any]:
        pgconn = self._pgconn
        if arguments is None:
            pgconn.send_query(sql.encode())
        else:
            values: Sequence[bytes | None]
            if None in arguments:
                values = [None if value is None else str(value).encode() for value in arguments]
            else:  # with no NULL to test for, this takes half as long
                values = list(map(str.encode, map(str, arguments)))
            if prepare:
                name = self._prepared.get(sql) or (yield from self._prepared_as(sql))
                pgconn.send_query_prepared(name, values, None, _BINARY)
            else:
                pgconn.send_query_params(sql.encode(), values, result_format=_BINARY)
        results = yield from execute(pgconn)
        if (result := results[-1]).status != _TUPLES_OK:  # the server stops at an error, so it would be the last
            return self._last(results).command_tuples
        known = None if arguments is None else self._loaders.get(sql)
        loader = known or Transformer()
        _set_pgresult(loader, result, set_loaders=known is None)
        rows = _load_rows(loader, 0, result.ntuples, tuple)
        _set_pgresult(loader, None, set_loaders=False)  # or the cached loader would keep the result alive
        if arguments is not None:
            self._loaders[sql] = loader
        return rows

    def _prepared_as(self, sql: str) -> Generator[Any, Any, bytes]:
        """The name is a hash of the text, so it runs no other statement even behind a pooler that we did not detect."""
        name = b"alkstore_" + hashlib.sha256(sql.encode()).hexdigest()[:32].encode()
        self._pgconn.send_prepare(name, sql.encode())
        try:
            self._last((yield from execute(self._pgconn)))
        except errors.DuplicatePreparedStatement:
            if self._pgconn.transaction_status != TransactionStatus.IDLE:  # the error has aborted it
                self._prepared[sql] = name
                raise
        self._prepared[sql] = name
        return name

    def _last(self, results: list[PGresult]) -> PGresult:
        for result in results:
            if result.status == _FATAL_ERROR:
                error = error_from_result(result)
                if isinstance(error, errors.InvalidSqlStatementName):  # the user's SQL deallocated them
                    self._prepared.clear()
                raise error if error.sqlstate else errors.OperationalError(str(error))  # libpq's own have no SQLSTATE
        return results[-1]
