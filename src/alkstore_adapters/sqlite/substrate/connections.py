"""The connections that do the work: one `Writer`, and a few `Readers` that never wait for it."""

import functools
import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Any

from alkstore_adapters.sqlite.substrate.errors import DatabaseGone, LockTimeout, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Deadline

_READERS = 4
_CHECK_DEADLINE_S = 0.05
Bind = Callable[[], tuple[str, Sequence[Any]]]


def _execute(connection: sqlite3.Connection, sql: str, arguments: Sequence[Any]) -> Any:
    """All of the rows or, if the statement returns none, how many it changed."""
    cursor = connection.execute(sql, arguments)
    return cursor.rowcount if cursor.description is None else cursor.fetchall()


def insert_one(connection: sqlite3.Connection, sql: str, arguments: Sequence[Any]) -> Any:
    """Runs an INSERT of one row and takes its id from the cursor, because RETURNING costs a sixth of its time."""
    cursor = connection.execute(_without_returning(sql), arguments)
    return [(cursor.lastrowid,)] if cursor.rowcount else []


@functools.cache
def _without_returning(sql: str) -> str:
    return sql.rpartition(" RETURNING ")[0]


class LockedConnection:
    """A connection that is opened when first needed, and used by one holder at a time."""

    def __init__(self, file: DatabaseFile) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self._file = file
        self._closed = False

    def acquire(self, deadline: Deadline) -> None:
        while not self.lock.acquire(False):
            left = deadline.left()
            if left <= 0:
                raise LockTimeout("another thread of this store kept the connection")
            if self.lock.acquire(timeout=min(left, _CHECK_DEADLINE_S)):
                return

    def release(self) -> None:
        self.lock.release()
        if self._closed:
            self.close()

    def execute(self, bind: Bind, deadline: Deadline, run: Callable[..., Any] = _execute) -> Any:
        """`bind` runs before each try."""
        connection = self.connection or self._connect(deadline)
        try:
            return run(connection, *bind())
        except sqlite3.OperationalError as error:
            if connection.in_transaction or not is_busy(error):
                raise
        return deadline.retry_while_busy(lambda: run(connection, *bind()))

    def disconnect(self) -> None:
        """Call it only while holding the lock."""
        if self.connection is not None:
            self.connection.close()
            self.connection = None

    @property
    def in_use(self) -> bool:
        return self.lock.locked()

    def disown(self) -> sqlite3.Connection | None:
        """In a forked child: start afresh, and hand over the parent's connection."""
        connection, self.connection = self.connection, None
        self.lock = threading.Lock()
        return connection

    def close(self) -> None:
        """Close for good: now, or when the holder releases it."""
        self._closed = True
        if self.lock.acquire(False):
            try:
                self.disconnect()
            finally:
                self.lock.release()

    def _connect(self, deadline: Deadline) -> sqlite3.Connection:
        if self._closed:
            raise DatabaseGone("the connection is closed")
        self.connection = self._file.connect(deadline)
        return self.connection


class Writer(LockedConnection):
    @property
    def in_transaction(self) -> bool:
        return self.connection is not None and self.connection.in_transaction

    def begin(self, deadline: Deadline) -> None:
        # A deferred transaction that reads and then writes fails at once, however long it is willing to wait.
        self.execute(lambda: ("BEGIN IMMEDIATE", ()), deadline)

    def commit(self) -> None:
        """A single statement begins no transaction, and has committed by itself."""
        if self.connection is not None and self.connection.in_transaction:
            self.connection.execute("COMMIT")

    def interrupt(self) -> None:
        """Abort the running statement. Any thread may call it."""
        if self.connection is not None:
            self.connection.interrupt()

    def release(self) -> None:
        """Whatever was not committed is rolled back."""
        try:
            if self.connection is not None and self.connection.in_transaction:
                self.connection.execute("ROLLBACK")
        finally:
            super().release()


class Readers:
    def __init__(self, file: DatabaseFile) -> None:
        self.connections = [LockedConnection(file) for _ in range(_READERS)]

    def execute(self, bind: Bind, deadline: Deadline) -> Any:
        """No read stays open between calls, so none holds back the WAL's checkpoints."""
        reader = next((reader for reader in self.connections if reader.lock.acquire(False)), None)
        if reader is None:
            reader = self.connections[threading.get_native_id() % _READERS]
            reader.acquire(deadline)
        try:
            return reader.execute(bind, deadline)
        finally:
            reader.release()
