"""A Postgres store as tables of rows, for copying it."""

from collections.abc import Generator, Hashable, Mapping, Sequence
from typing import Any

import psycopg

from alkstore_adapters.common.queries import Queries
from alkstore_adapters.common.tables import SqlTables, column_list
from alkstore_adapters.postgres.connection.base import Connection
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.repositories import read_identity
from alkstore_domain.errors import DatabaseError, InvalidName
from alkstore_domain.ports.copying import Row, Side
from alkstore_domain.ports.runner import Rows

_COLUMNS = """
    SELECT CAST(attname AS text), format_type(atttypid, NULL), pg_get_serial_sequence($1, attname)
    FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# A copy takes as long as it takes, and each side is idle while the other works. Only Postgres 17 has the last setting.
_NO_TIMEOUTS = """
    SELECT set_config(name, '0', true) FROM pg_catalog.pg_settings
    WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
"""
# These show staged events with the offsets that the stream's next reader would give them.
_WITH_STAGED = {
    "events": """(
        SELECT {columns} FROM {@events} UNION ALL SELECT {columns} FROM (
            SELECT staged.*, COALESCE(head, 0) + row_number() OVER (PARTITION BY stream ORDER BY id) AS place
            FROM {@staged_events} AS staged LEFT JOIN {@streams} ON name = stream
        ) AS numbered
    ) AS events""",
    "streams": """(
        SELECT name, COALESCE(head, 0) + COALESCE(staged, 0) AS head FROM {@streams}
        FULL JOIN (SELECT stream AS name, count(*) AS staged FROM {@staged_events} GROUP BY stream) AS added
            USING (name)
    ) AS streams""",
}
_TEXT = (str, bytes)
# The first of these that a table has says which row is meant.
_ROW_LABELS = ("id", "job_id", "parent_id", "stream", "name", "queue")


class PostgresTables(SqlTables):
    _STYLE = "$n"
    _FAILURES = (psycopg.Error,)
    # Its rows are copied as events.
    OWN = frozenset({"staged_events"})

    def __init__(self, connection: Connection, factory: ConnectionFactory, sql: Queries, side: Side) -> None:
        super().__init__(sql, side)
        connection.silence_limit_s = None  # the server is silent while it counts a large table
        self._connection = connection
        self._factory = factory

    def identity(self) -> Hashable:
        return read_identity(self._execute(*self._sql["database_identity"]().bind())), self._name("meta")

    def begin_reading(self) -> None:
        self._begin("REPEATABLE READ READ ONLY")

    def begin_writing(self) -> None:
        self._begin("READ COMMITTED")
        self._execute(f"LOCK TABLE {', '.join(map(self._name, self._sql.dialect.tables))} IN EXCLUSIVE MODE")

    def _begin(self, mode: str) -> None:
        lock_timeout_ms = round(self._factory.busy_timeout_s * 1000)
        self._execute(f"BEGIN ISOLATION LEVEL {mode}; SET LOCAL lock_timeout = {lock_timeout_ms}; {_NO_TIMEOUTS}")

    def close(self) -> None:
        self._connection.close()

    def counters(self) -> dict[str, int]:
        last = "SELECT CASE WHEN is_called THEN last_value ELSE last_value - 1 END FROM "
        return {table: self._execute(last + sequence)[0][0] for table, sequence in self._sequences().items()}

    def set_counters(self, counters: Mapping[str, int]) -> None:
        for table, sequence in self._sequences().items():
            self._execute(f"ALTER SEQUENCE {sequence} RESTART WITH {counters[table] + 1}")  # setval would not roll back

    def _sequences(self) -> dict[str, str]:
        return {table: sequence for table in self._tables for _, _, sequence in self._describe(table) if sequence}

    def rows(self, table: str, columns: Sequence[str]) -> Generator[Row]:
        types = {name: type_name for name, type_name, _ in self._describe(table)}
        statement = f"COPY (SELECT {column_list(columns)} FROM {self._relation(table)}) TO STDOUT"
        with self._translating(), self._connection.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([types[name] for name in columns])
            yield from copy.rows()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Each batch is a COPY of its own, because libpq buffers without limit what the server has not yet taken.

        In COPY's text format, the server reads SQLite's 0 and 1 as booleans.
        """
        statement = f"COPY {self._name(table)} ({column_list(columns)}) FROM STDIN"
        # A refusal inside the COPY would be sent to the server, which may not be able to encode its text either.
        fitted = [
            row if _fits_anywhere(row) else self._fitted(table, dict(zip(columns, row, strict=True))) for row in rows
        ]
        with self._translating(), self._connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in fitted:
                copy.write_row(row)

    def _fitted(self, table: str, row: dict[str, Any]) -> Row:
        """Text is escaped, or refused, as it would have been if it had been written here in the first place."""
        label = next((f" with {name} {row[name]!r}" for name in _ROW_LABELS if name in row), "")
        refusal = f"the target cannot hold the row of {table}{label}"
        for name, value in row.items():
            if isinstance(value, bytes) or (isinstance(value, str) and "\0" in value):
                raise DatabaseError(f"{refusal}: its {name} is a blob or has a NUL; change or delete it in the source")
        try:
            return list(self._factory.encoding.encode(row).values())
        except InvalidName as error:
            raise DatabaseError(f"{refusal}: {error}") from error

    def _relation(self, table: str) -> str:
        if table not in _WITH_STAGED:
            return self._name(table)
        return self._sql.name_objects(_WITH_STAGED[table].replace("{columns}", column_list(self._columns_of(table))))

    def _send(self, sql: str, arguments: Sequence[Any]) -> Rows:
        rows: Rows = self._connection.run(sql, arguments or None)
        return rows

    def _translate(self, error: Exception) -> DatabaseError:
        return translate(error)

    def _columns_of(self, table: str) -> list[str]:
        return [name for name, _, _ in self._describe(table)]

    def _describe(self, table: str) -> Rows:
        """Each column's name, its type, and its sequence if it has one."""
        return self._execute(_COLUMNS, [self._name(table)])


def _fits_anywhere(row: Row) -> bool:
    texts = [value for value in row if type(value) in _TEXT]
    return all(isinstance(text, str) and text.isascii() and "\0" not in text for text in texts)
