"""A SQLite store as tables of rows, for copying it."""

import sqlite3
from collections.abc import Generator, Hashable, Mapping, Sequence
from typing import Any

from alkstore_adapters.common.queries import Queries
from alkstore_adapters.common.tables import SqlTables, column_list
from alkstore_adapters.sqlite.errors import FAILURES, translate
from alkstore_adapters.sqlite.substrate.errors import is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile
from alkstore_domain.errors import Busy, DatabaseError
from alkstore_domain.ports.copying import Row, Side
from alkstore_domain.ports.runner import Rows

# The table's one key column, if that is the rowid.
_ROWID = "SELECT name FROM pragma_table_info(?) WHERE pk GROUP BY pk > 0 HAVING count(*) = 1 AND type = 'INTEGER'"
_AUTOINCREMENTS = "SELECT 1 FROM sqlite_master WHERE name = ? AND sql LIKE '%AUTOINCREMENT%'"


class SqliteTables(SqlTables):
    _STYLE = "?"
    _FAILURES = FAILURES
    # A notification is only for those who were listening when it was sent. The floor is copied as a counter.
    OWN = frozenset({"notifications", "meta.job_id_floor"})

    def __init__(self, connection: sqlite3.Connection, file: DatabaseFile, sql: Queries, side: Side) -> None:
        super().__init__(sql, side)
        self._connection = connection
        self._file = file

    def identity(self) -> Hashable:
        return self._file.identity

    def begin_reading(self) -> None:
        self._execute("PRAGMA query_only = ON")
        self._execute("BEGIN")

    def begin_writing(self) -> None:
        self._execute("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._connection.close()

    def counters(self) -> dict[str, int]:
        counters = {}
        for table in self._tables:
            name = self._name(table)
            for (key,) in self._execute(_ROWID, [name]):
                highest = f"SELECT max({key}) FROM {name} UNION ALL SELECT seq FROM sqlite_sequence WHERE name = ?"
                counters[table] = max(last or 0 for (last,) in self._execute(highest, [name]))
        counters["jobs"] = self._execute(*self._sql["next_job_id"]().bind())[0][0] - 1
        return counters

    def set_counters(self, counters: Mapping[str, int]) -> None:
        """The other tables go on from their highest row, because nothing remembers the id of one that is deleted."""
        self._execute(f"UPDATE {self._name('meta')} SET job_id_floor = ?", [counters["jobs"]])
        for table, last in counters.items():
            if self._execute(_AUTOINCREMENTS, [name := self._name(table)]):
                self._execute("DELETE FROM sqlite_sequence WHERE name = ?", [name])
                self._execute("INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)", [name, last])

    def rows(self, table: str, columns: Sequence[str]) -> Generator[Row]:
        with self._translating():
            yield from self._connection.execute(f"SELECT {column_list(columns)} FROM {self._name(table)}")

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        values = ", ".join("?" * len(columns))
        with self._translating():
            self._connection.executemany(
                f"INSERT INTO {self._name(table)} ({column_list(columns)}) VALUES ({values})", rows
            )

    def _send(self, sql: str, arguments: Sequence[Any]) -> Rows:
        return self._file.deadline().retry_while_busy(lambda: self._connection.execute(sql, arguments).fetchall())

    def _translate(self, error: Exception) -> DatabaseError:
        return (
            Busy("another connection kept the file locked; stop whatever uses it")
            if is_busy(error)
            else translate(error)
        )

    def _columns_of(self, table: str) -> list[str]:
        return [name for (name,) in self._execute("SELECT name FROM pragma_table_info(?)", [self._name(table)])]
