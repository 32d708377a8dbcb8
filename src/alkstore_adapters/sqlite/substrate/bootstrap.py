"""Brings a file to WAL mode and the current schema, however many processes try at once."""

import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from functools import partial

from alkstore_adapters.sqlite.substrate.errors import UnsupportedDatabase, is_busy
from alkstore_adapters.sqlite.substrate.file import Deadline
from alkstore_adapters.sqlite.substrate.migration_steps import Step, steps

_ADD_COLUMN = re.compile(r"^ALTER TABLE (\w+) ADD COLUMN (\w+)", re.MULTILINE)
# Writers that waited for an index poll every few milliseconds, and get their turns in this pause.
_PAUSE_S = 0.05

Pending = Callable[[sqlite3.Connection], Sequence[str]]


def bootstrap(connection: sqlite3.Connection, pending: Pending, deadline: Deadline, patience_s: float = 0) -> None:
    """`pending` gives the scripts that the file still needs. If it raises, the file is left untouched.

    Once a migration has begun, the lock is probably held by a process that is building its indexes. Each step then
    waits `patience_s` beyond the deadline.
    """

    def set_up() -> Sequence[str]:
        scripts = pending(connection)
        (mode,) = connection.execute("PRAGMA journal_mode = WAL").fetchall()[0]
        if mode != "wal":
            raise UnsupportedDatabase(f"the file stays in journal mode {mode!r}; WAL needs a local file system")
        return scripts

    scripts = deadline.retry_while_busy(set_up)
    for step in steps(scripts):
        attempt = partial(_apply_step, connection, step, lambda: pending(connection) == scripts)
        try:
            applied = deadline.retry_while_busy(attempt)
        except sqlite3.OperationalError as error:
            if not (is_busy(error) and _adds_existing_column(connection, scripts[0])):
                raise
            applied = Deadline(patience_s).retry_while_busy(attempt)
        if not applied:
            return bootstrap(connection, pending, deadline, patience_s)
        if step.scans:
            time.sleep(_PAUSE_S)
    return None


def bootstrap_in_place(connection: sqlite3.Connection, pending: Pending) -> None:
    """For a database that only this connection uses. Its journal mode stays as it is, so it may be in memory."""
    for step in steps(pending(connection)):
        _apply_step(connection, step, lambda: True)


def _apply_step(connection: sqlite3.Connection, step: Step, still_pending: Callable[[], bool]) -> bool:
    """Returns false if another process has recorded a revision since the steps were planned."""
    if not still_pending():
        return False
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if not still_pending():
            return False
        for statement in step.statements:
            try:
                connection.execute(statement)
            except sqlite3.OperationalError:
                if not _adds_existing_column(connection, statement):
                    raise
    return True


def _adds_existing_column(connection: sqlite3.Connection, sql: str) -> bool:
    """Whether the first column that `sql` adds is already there."""
    added = _ADD_COLUMN.search(sql)
    lookup = "SELECT 1 FROM pragma_table_info(?) WHERE name = ?"
    return added is not None and bool(connection.execute(lookup, added.groups()).fetchall())
