"""Operations on the caller's own connection, which we never commit, roll back, close or reconfigure."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import tuple_row

from alkstore_adapters.common import orms
from alkstore_adapters.common.catalog import Style
from alkstore_adapters.common.loaded import is_instance, unusable
from alkstore_adapters.common.scripts import SAVEPOINT, Brackets, Script, aplay, play, script
from alkstore_adapters.postgres.errors import translate_borrowed
from alkstore_adapters.postgres.hints import Hints
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")
C = TypeVar("C", psycopg.RawCursor[Any], psycopg.AsyncRawCursor[Any])

_STANDARD_LOADERS = {
    oid: psycopg.adapters.get_loader(oid, Format.TEXT)
    for oid in (psycopg.adapters.types[name].oid for name in ("bool", "int4", "int8", "text"))
}

_BY_ITSELF = Brackets(["BEGIN ISOLATION LEVEL READ COMMITTED"], ["COMMIT"], ["ROLLBACK"])


def run_borrowed(op: Op[T], connection: object, hints: Hints, *, pooler: bool) -> T:
    if not isinstance(connection, psycopg.Connection):
        if orms.is_sync_orm(connection):
            return _through_orm(op, hints, connection)
        raise unusable(connection, "a sync Postgres store", "psycopg, SQLAlchemy or Django")
    execute = partial(_execute, connection, pooler)
    try:
        return play(_script(op, "$n", connection.autocommit, connection, hints), execute)
    except psycopg.Error as error:
        raise translate_borrowed(error) from error


async def arun_borrowed(op: Op[T], connection: object, hints: Hints, *, pooler: bool) -> T:
    if not isinstance(connection, psycopg.AsyncConnection):
        if orms.is_async_orm(connection):
            return await orms.in_greenlet(connection, partial(_through_orm, op, hints))
        raise unusable(connection, "an async Postgres store", "the asyncio API of psycopg or SQLAlchemy")
    execute = partial(_aexecute, connection, pooler)
    try:
        return await aplay(_script(op, "$n", connection.autocommit, connection, hints), execute)
    except psycopg.Error as error:
        raise translate_borrowed(error) from error


def _through_orm(op: Op[T], hints: Hints, connection: object) -> T:
    def work(bridge: orms.Bridge) -> T:
        driver, sent = bridge.driver_connection, None if bridge.is_two_phase else hints
        return play(_script(op, bridge.style, bridge.autocommit, driver, sent), bridge.execute)

    return orms.run_through(connection, "postgresql", work, translate_borrowed)


def _is_idle(driver: Any) -> bool:
    if is_instance(driver, "asyncpg", "Connection"):
        return not driver.is_in_transaction()
    return bool(driver.info.transaction_status == TransactionStatus.IDLE)


def _script(op: Op[T], style: Style, autocommit: bool, driver: Any, hints: Hints | None) -> Script[T]:
    # An idle connection that is not in autocommit begins the caller's transaction with our first statement.
    by_itself = autocommit and _is_idle(driver)
    topics: set[Topic] = set()
    result = yield from script(op, style, _BY_ITSELF if by_itself else SAVEPOINT, topics, driver)
    # Postgres cannot prepare a transaction that has notified. psycopg has no public sign of `tpc_begin()`.
    if hints is None or getattr(driver, "_tpc", None):
        return result
    # A write that has committed must not be reported as failed because its hint did. A poll will find it.
    with suppress(Exception) if by_itself else nullcontext():
        yield from hints.in_transaction(topics, style)
    return result


def _execute(connection: psycopg.Connection[Any], pooler: bool, sql: str, arguments: Sequence[Any] | None) -> Any:
    with _plain(psycopg.RawCursor(connection, row_factory=tuple_row)) as cursor:
        # The end of a nested pipeline waits for our answer, and leaves the caller's running.
        with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            cursor.execute(sql, arguments, prepare=False if pooler else None)
        return cursor.rowcount if cursor.description is None else cursor.fetchall()


async def _aexecute(
    connection: psycopg.AsyncConnection[Any], pooler: bool, sql: str, arguments: Sequence[Any] | None
) -> Any:
    async with _plain(psycopg.AsyncRawCursor(connection, row_factory=tuple_row)) as cursor:
        async with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            await cursor.execute(sql, arguments, prepare=False if pooler else None)
        return cursor.rowcount if cursor.description is None else await cursor.fetchall()


def _plain(cursor: C) -> C:
    """A cursor starts with a copy of its connection's loaders, which the caller may have replaced."""
    for oid, loader in _STANDARD_LOADERS.items():
        if loader is not None and cursor.adapters.get_loader(oid, Format.TEXT) is not loader:
            cursor.adapters.register_loader(oid, loader)
    return cursor
