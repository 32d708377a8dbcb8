"""Brings a file to WAL mode and the current schema, however many processes try at once."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence

from alkstore_adapters.sqlite.substrate.errors import UnsupportedDatabase
from alkstore_adapters.sqlite.substrate.file import Deadline

_ADD_COLUMN = re.compile(r"^ALTER TABLE (\w+) ADD COLUMN (\w+)", re.MULTILINE)


def bootstrap(
    connection: sqlite3.Connection, pending: Callable[[sqlite3.Connection], Sequence[str]], deadline: Deadline
) -> None:
    """`pending` gives the scripts that the file still needs. If it raises, the file is left untouched."""

    def attempt() -> None:
        needs_scripts = bool(pending(connection))
        (mode,) = connection.execute("PRAGMA journal_mode = WAL").fetchall()[0]
        if mode != "wal":
            raise UnsupportedDatabase(f"the file stays in journal mode {mode!r}; WAL needs a local file system")
        if needs_scripts:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for script in pending(connection):  # again: another process may have come first
                    for statement in _statements(script):
                        _apply(connection, statement)

    deadline.retry_while_busy(attempt)


def _statements(script: str) -> Iterator[str]:
    """One at a time, because `executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _apply(connection: sqlite3.Connection, statement: str) -> None:
    try:
        connection.execute(statement)
    except sqlite3.OperationalError:
        added = _ADD_COLUMN.search(statement)
        lookup = "SELECT 1 FROM pragma_table_info(?) WHERE name = ?"
        if added is None or not connection.execute(lookup, added.groups()).fetchall():
            raise
