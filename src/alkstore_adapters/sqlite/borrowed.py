"""Operations on the caller's own connection, which we never commit, roll back, close or reconfigure."""

import sqlite3
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from alkstore_adapters.common import orms
from alkstore_adapters.common.loaded import is_instance, unusable
from alkstore_adapters.common.scripts import Brackets, aplay, play, script
from alkstore_adapters.sqlite.errors import translate_borrowed
from alkstore_adapters.sqlite.substrate.savepoints import savepoint_commands
from alkstore_domain.ports.runner import Op

T = TypeVar("T")

_BRACKETS = Brackets(*savepoint_commands("__alkstore", "__alkstore_meta"))


def run_borrowed(op: Op[T], connection: object) -> T:
    if not isinstance(connection, sqlite3.Connection):
        if orms.is_sync_orm(connection):
            return _through_orm(op, connection)
        raise unusable(connection, "a sync SQLite store", "sqlite3, SQLAlchemy or Django")
    try:
        return play(script(op, "?", _BRACKETS, set(), connection), partial(_execute, connection))
    except sqlite3.Error as error:
        raise translate_borrowed(error) from error


async def arun_borrowed(op: Op[T], connection: object) -> T:
    if not is_instance(connection, "aiosqlite", "Connection"):
        if orms.is_async_orm(connection):
            return await orms.in_greenlet(connection, partial(_through_orm, op))
        raise unusable(connection, "an async SQLite store", "aiosqlite or SQLAlchemy's asyncio API")
    try:
        return await aplay(script(op, "?", _BRACKETS, set(), connection), partial(_aexecute, connection))
    except sqlite3.Error as error:
        raise translate_borrowed(error) from error


def _through_orm(op: Op[T], connection: object) -> T:
    def work(bridge: orms.Bridge) -> T:
        return play(script(op, bridge.style, _BRACKETS, set(), bridge.driver_connection), bridge.execute)

    return orms.run_through(connection, "sqlite", work, translate_borrowed)


def _execute(connection: sqlite3.Connection, sql: str, arguments: Sequence[Any] | None) -> Any:
    cursor = sqlite3.Cursor(connection)  # made this way, it has none of the connection's factories
    try:
        cursor.execute(sql, arguments or ())
        return cursor.rowcount if cursor.description is None else cursor.fetchall()
    finally:
        cursor.close()


async def _aexecute(connection: Any, sql: str, arguments: Sequence[Any] | None) -> Any:
    try:
        opened = await connection.cursor()
    except ValueError as error:  # how aiosqlite says that it is closed
        raise sqlite3.ProgrammingError(error) from error
    async with opened as cursor:
        cursor.row_factory = None
        await cursor.execute(sql, arguments or ())
        return cursor.rowcount if cursor.description is None else await cursor.fetchall()
