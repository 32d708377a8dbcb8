"""Operations on the caller's own connection, which we never commit, roll back, close or reconfigure."""

from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import tuple_row

from alkstore_adapters.common.borrowed import (
    OrmConnection,
    is_async_orm,
    is_instance,
    is_sync_orm,
    run_sync,
    run_through_orm,
    unusable,
)
from alkstore_adapters.common.execution import Request, SqlProgram, TxCommands, program
from alkstore_adapters.common.queries import Style
from alkstore_adapters.postgres.errors import translate_borrowed
from alkstore_adapters.postgres.wakeups.notifier import WakeNotifier
from alkstore_domain.ports.runner import Op, adrive, drive
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")
C = TypeVar("C", psycopg.RawCursor[Any], psycopg.AsyncRawCursor[Any])

_STANDARD_LOADERS = {
    oid: psycopg.adapters.get_loader(oid, Format.TEXT)
    for oid in (psycopg.adapters.types[name].oid for name in ("bool", "int4", "int8", "text"))
}

_OWN_TRANSACTION = TxCommands(["BEGIN ISOLATION LEVEL READ COMMITTED"], ["COMMIT"], ["ROLLBACK"])
_RELEASE = "RELEASE SAVEPOINT __alkstore"
_SAVEPOINT = TxCommands(["SAVEPOINT __alkstore"], [_RELEASE], ["ROLLBACK TO SAVEPOINT __alkstore", _RELEASE])


def run_borrowed(op: Op[T], connection: object, notifier: WakeNotifier, *, pooler: bool) -> T:
    if isinstance(connection, psycopg.Connection):
        return drive(_on_psycopg(op, connection, notifier), partial(_execute, connection, pooler))
    if is_sync_orm(connection):
        return _through_orm(op, notifier, connection)
    raise unusable(connection, "a sync Postgres store", "psycopg, SQLAlchemy or Django")


async def arun_borrowed(op: Op[T], connection: object, notifier: WakeNotifier, *, pooler: bool) -> T:
    if isinstance(connection, psycopg.AsyncConnection):
        return await adrive(_on_psycopg(op, connection, notifier), partial(_aexecute, connection, pooler))
    if is_async_orm(connection):
        return await run_sync(connection, partial(_through_orm, op, notifier))
    raise unusable(connection, "an async Postgres store", "the asyncio API of psycopg or SQLAlchemy, or Django")


def _on_psycopg(op: Op[T], connection: psycopg.BaseConnection[Any], notifier: WakeNotifier) -> SqlProgram[T]:
    try:
        return (yield from _program(op, "$n", connection.autocommit, connection, notifier))
    except psycopg.Error as error:
        raise translate_borrowed(error) from error


def _through_orm(op: Op[T], notifier: WakeNotifier, connection: object) -> T:
    def make_program(orm: OrmConnection) -> SqlProgram[T]:
        return _program(op, orm.style, orm.autocommit, orm.driver_connection, None if orm.is_two_phase else notifier)

    return run_through_orm(connection, "postgresql", make_program, translate_borrowed)


def _is_idle(driver: Any) -> bool:
    if is_instance(driver, "asyncpg", "Connection"):
        return not driver.is_in_transaction()
    return bool(driver.info.transaction_status == TransactionStatus.IDLE)


def _program(op: Op[T], style: Style, autocommit: bool, driver: Any, notifier: WakeNotifier | None) -> SqlProgram[T]:
    # An idle connection that is not in autocommit begins the caller's transaction with our first statement.
    commits = autocommit and _is_idle(driver)
    topics: set[Topic] = set()
    result = yield from program(op, style, _OWN_TRANSACTION if commits else _SAVEPOINT, topics, driver)
    # Postgres cannot prepare a transaction that has notified. psycopg has no public sign of `tpc_begin()`.
    if notifier is None or getattr(driver, "_tpc", None):
        return result
    # A write that has committed must not be reported as failed because its wake-up failed. A poll will find it.
    with suppress(Exception) if commits else nullcontext():
        yield from notifier.in_transaction(topics, style)
    return result


def _execute(connection: psycopg.Connection[Any], pooler: bool, request: Request) -> Any:
    with _plain(psycopg.RawCursor(connection, row_factory=tuple_row)) as cursor:
        # The end of a nested pipeline waits for our answer, and leaves the caller's running.
        with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            cursor.execute(*request, prepare=False if pooler else None)
        return cursor.rowcount if cursor.description is None else cursor.fetchall()


async def _aexecute(connection: psycopg.AsyncConnection[Any], pooler: bool, request: Request) -> Any:
    async with _plain(psycopg.AsyncRawCursor(connection, row_factory=tuple_row)) as cursor:
        async with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
            await cursor.execute(*request, prepare=False if pooler else None)
        return cursor.rowcount if cursor.description is None else await cursor.fetchall()


def _plain(cursor: C) -> C:
    """A cursor starts with a copy of its connection's loaders, which the caller may have replaced."""
    for oid, loader in _STANDARD_LOADERS.items():
        if loader is not None and cursor.adapters.get_loader(oid, Format.TEXT) is not loader:
            cursor.adapters.register_loader(oid, loader)
    return cursor
