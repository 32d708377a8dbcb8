"""Operations on the caller's own connection, which we never commit, roll back, close or reconfigure."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import tuple_row

from alkstore_adapters.common.catalog import Style
from alkstore_adapters.common.loaded import unusable
from alkstore_adapters.common.scripts import SAVEPOINT, Brackets, Script, aplay, play, script
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.hints import Hints
from alkstore_domain.ports.running import Op
from alkstore_domain.ports.waking import Topic

T = TypeVar("T")
C = TypeVar("C", psycopg.RawCursor[Any], psycopg.AsyncRawCursor[Any])

_STANDARD_LOADERS = {
    oid: psycopg.adapters.get_loader(oid, Format.TEXT)
    for oid in (psycopg.adapters.types[name].oid for name in ("bool", "int4", "int8", "text"))
}

_BY_ITSELF = Brackets(["BEGIN ISOLATION LEVEL READ COMMITTED"], ["COMMIT"], ["ROLLBACK"])


def run_borrowed(op: Op[T], connection: object, hints: Hints) -> T:
    if not isinstance(connection, psycopg.Connection):
        raise unusable(connection, "a sync Postgres store", "psycopg")
    try:
        return play(_script(op, "$n", connection, hints), partial(_execute, connection))
    except psycopg.Error as error:
        raise translate(error) from error


async def arun_borrowed(op: Op[T], connection: object, hints: Hints) -> T:
    if not isinstance(connection, psycopg.AsyncConnection):
        raise unusable(connection, "an async Postgres store", "psycopg's async API")
    try:
        return await aplay(_script(op, "$n", connection, hints), partial(_aexecute, connection))
    except psycopg.Error as error:
        raise translate(error) from error


def _script(op: Op[T], style: Style, driver: Any, hints: Hints) -> Script[T]:
    # An idle connection that is not in autocommit begins the caller's transaction with our first statement.
    by_itself = driver.autocommit and driver.info.transaction_status == TransactionStatus.IDLE
    topics: set[Topic] = set()
    result = yield from script(op, style, _BY_ITSELF if by_itself else SAVEPOINT, topics)
    yield from hints.in_transaction(topics, style)
    return result


def _execute(connection: psycopg.Connection[Any], sql: str, arguments: Sequence[Any] | None) -> Any:
    with _plain(psycopg.RawCursor(connection, row_factory=tuple_row)) as cursor:
        # The end of a nested pipeline waits for our answer, and leaves the caller's running.
        with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            cursor.execute(sql, arguments)
        return cursor.rowcount if cursor.description is None else cursor.fetchall()


async def _aexecute(connection: psycopg.AsyncConnection[Any], sql: str, arguments: Sequence[Any] | None) -> Any:
    async with _plain(psycopg.AsyncRawCursor(connection, row_factory=tuple_row)) as cursor:
        async with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            await cursor.execute(sql, arguments)
        return cursor.rowcount if cursor.description is None else await cursor.fetchall()


def _plain(cursor: C) -> C:
    """A cursor starts with a copy of its connection's loaders, which the caller may have replaced."""
    for oid, loader in _STANDARD_LOADERS.items():
        if loader is not None and cursor.adapters.get_loader(oid, Format.TEXT) is not loader:
            cursor.adapters.register_loader(oid, loader)
    return cursor
