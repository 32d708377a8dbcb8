"""Operations on the caller's own connection, which we never commit, roll back, close or reconfigure."""

import sqlite3
from functools import partial
from typing import Any, TypeVar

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
from alkstore_adapters.sqlite.errors import translate_borrowed
from alkstore_adapters.sqlite.substrate.savepoints import savepoint_commands
from alkstore_domain.ports.runner import Op, adrive, drive

T = TypeVar("T")

_SAVEPOINT = TxCommands(*savepoint_commands("__alkstore", "__alkstore_meta"))


def run_borrowed(op: Op[T], connection: object) -> T:
    if isinstance(connection, sqlite3.Connection):
        return drive(_on_driver(op, connection), partial(_execute, connection))
    if is_sync_orm(connection):
        return _through_orm(op, connection)
    raise unusable(connection, "a sync SQLite store", "sqlite3, SQLAlchemy or Django")


async def arun_borrowed(op: Op[T], connection: object) -> T:
    if is_instance(connection, "aiosqlite", "Connection"):
        return await adrive(_on_driver(op, connection), partial(_aexecute, connection))
    if is_async_orm(connection):
        return await run_sync(connection, partial(_through_orm, op))
    raise unusable(connection, "an async SQLite store", "aiosqlite, SQLAlchemy's asyncio API or Django")


def _on_driver(op: Op[T], connection: object) -> SqlProgram[T]:
    try:
        return (yield from program(op, "?", _SAVEPOINT, set(), connection))
    except sqlite3.Error as error:
        raise translate_borrowed(error) from error


def _through_orm(op: Op[T], connection: object) -> T:
    def make_program(orm: OrmConnection) -> SqlProgram[T]:
        return program(op, orm.style, _SAVEPOINT, set(), orm.driver_connection)

    return run_through_orm(connection, "sqlite", make_program, translate_borrowed)


def _execute(connection: sqlite3.Connection, request: Request) -> Any:
    sql, arguments = request
    cursor = sqlite3.Cursor(connection)  # made this way, it has none of the connection's factories
    try:
        cursor.execute(sql, arguments or ())
        return cursor.rowcount if cursor.description is None else cursor.fetchall()
    finally:
        cursor.close()


async def _aexecute(connection: Any, request: Request) -> Any:
    sql, arguments = request
    try:
        opened = await connection.cursor()
    except ValueError as error:  # how aiosqlite says that it is closed
        raise sqlite3.ProgrammingError(error) from error
    async with opened as cursor:
        cursor.row_factory = None
        await cursor.execute(sql, arguments or ())
        return cursor.rowcount if cursor.description is None else await cursor.fetchall()
