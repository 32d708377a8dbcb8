"""The connections that do the work: one `Writer`, and a few `Readers` that never wait for it."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Any

from alkstore_adapters.sqlite.substrate.errors import Contended, Gone, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Patience

_READERS = 4
_CHECK_PATIENCE_S = 0.05


class Slot:
    """A connection that is opened when first needed, and used by one holder at a time."""

    def __init__(self, file: DatabaseFile) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self._file = file
        self._retired = False

    def acquire(self, patience: Patience) -> None:
        while not self.lock.acquire(False):
            left = patience.left()
            if left <= 0:
                raise Contended("another thread of this store kept the connection")
            if self.lock.acquire(timeout=min(left, _CHECK_PATIENCE_S)):
                return

    def release(self) -> None:
        self.lock.release()
        if self._retired:
            self.retire()

    def execute(self, bind: Callable[[], tuple[str, Sequence[Any]]], patience: Patience) -> Any:
        """All of the rows or, if the statement returns none, how many it changed. `bind` runs before each try."""
        connection = self.connection or self._connect(patience)
        try:
            return _execute(connection, *bind())
        except sqlite3.OperationalError as error:
            if connection.in_transaction or not is_busy(error):
                raise
        return patience.outwait(lambda: _execute(connection, *bind()))

    def disconnect(self) -> None:
        """For the lock's holder."""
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

    def retire(self) -> None:
        """Close for good: now, or when the holder lets go."""
        self._retired = True
        if self.lock.acquire(False):
            try:
                self.disconnect()
            finally:
                self.lock.release()

    def _connect(self, patience: Patience) -> sqlite3.Connection:
        if self._retired:
            raise Gone("the connection is closed")
        self.connection = self._file.connect(patience)
        return self.connection


def _execute(connection: sqlite3.Connection, sql: str, arguments: Sequence[Any]) -> Any:
    cursor = connection.execute(sql, arguments)
    return cursor.rowcount if cursor.description is None else cursor.fetchall()


class Writer(Slot):
    @property
    def in_transaction(self) -> bool:
        return self.connection is not None and self.connection.in_transaction

    def begin(self, patience: Patience) -> None:
        # A deferred transaction that reads and then writes fails at once, however long it is willing to wait.
        self.execute(lambda: ("BEGIN IMMEDIATE", ()), patience)

    def commit(self) -> None:
        assert self.connection is not None
        self.connection.execute("COMMIT")

    def interrupt(self) -> None:
        """Abort the running statement. For any thread."""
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
        self.slots = [Slot(file) for _ in range(_READERS)]

    def execute(self, bind: Callable[[], tuple[str, Sequence[Any]]], patience: Patience) -> Any:
        """No read stays open between calls, so none holds back the WAL's checkpoints."""
        slot = next((slot for slot in self.slots if slot.lock.acquire(False)), None)
        if slot is None:
            slot = self.slots[threading.get_native_id() % _READERS]
            slot.acquire(patience)
        try:
            return slot.execute(bind, patience)
        finally:
            slot.release()
