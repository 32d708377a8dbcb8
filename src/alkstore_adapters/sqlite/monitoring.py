"""What the doctor needs to know of SQLite."""

import os
import sqlite3
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.port import SqlPort
from alkstore_adapters.common.scripts import WHICH_CONNECTION
from alkstore_domain.monitoring.doctor import EngineStatus
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import SchemaRevision


class _IdentityQuery(str):
    """The SQL that asked a `sqlite3` connection for its file, with the answer.

    Such a connection takes no weak reference, and its id is reused. But its statement cache keeps this text alive,
    for no longer than the connection lives, so a weak reference to the text serves instead. If the cache drops the
    text early, the connection is asked again.
    """

    answer: DatabaseIdentity


_asked_by_id: WeakValueDictionary[int, _IdentityQuery] = WeakValueDictionary()
_aiosqlite_answers: WeakKeyDictionary[Any, DatabaseIdentity] = WeakKeyDictionary()


class SqliteExamination(SqlPort):
    def __init__(self, sql: Catalog, path: str) -> None:
        super().__init__(sql)
        self._path = os.path.realpath(path)

    def status(self) -> Op[EngineStatus]:
        (revision,) = yield self._sql["schema_revision"]()
        return EngineStatus(
            SchemaRevision(*revision),
            len(self.migration_scripts()),
            sqlite_version=sqlite3.sqlite_version_info,
            wal_bytes=os.stat(f"{self._path}-wal").st_size,
        )

    def identity(self) -> Op[DatabaseIdentity]:
        connection = yield WHICH_CONNECTION
        if isinstance(connection, sqlite3.Connection):
            return self.known_identity(connection) or self._ask(connection)
        if connection is None:
            return DatabaseIdentity(self._path)
        if (answer := _aiosqlite_answers.get(connection)) is None:
            answer = _aiosqlite_answers[connection] = _main_file((yield self._sql["databases"]()))
        return answer

    def known_identity(self, tx: object) -> DatabaseIdentity | None:
        asked = _asked_by_id.get(id(tx)) if isinstance(tx, sqlite3.Connection) else None
        return None if asked is None else asked.answer

    def _ask(self, connection: sqlite3.Connection) -> DatabaseIdentity:
        query = _IdentityQuery(self._sql["databases"]().bind("?")[0])
        try:
            with closing(sqlite3.Cursor(connection)) as cursor:
                query.answer = _main_file(cursor.execute(query).fetchall())
        except sqlite3.Error:  # if the connection is unusable, the caller's own operation says so
            return DatabaseIdentity(self._path)
        _asked_by_id[id(connection)] = query
        return query.answer

    def migration_scripts(self) -> list[str]:
        return load_migrations(__package__, self._sql.dialect)


def _main_file(databases: Rows) -> DatabaseIdentity:
    (_, _, file), *_ = databases
    return DatabaseIdentity(os.path.realpath(os.fsdecode(file)) if file else ":memory:")
