"""The database file: its identity, and how a connection to it is set up.

Never `open()` the file or its `-shm`. Closing any descriptor of a file drops all of the process's locks on it.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from alkstore_adapters.sqlite.substrate.errors import DatabaseGone, UnsupportedDatabase, is_busy

T = TypeVar("T")

MIN_SQLITE = (3, 35)
# A checkpoint syncs the disk twice. With "normal", one every 1,000 pages would take a fifth of an enqueue's time.
# "full" keeps SQLite's default, because every commit syncs, and a sync is slower while the WAL is growing.
_CHECKPOINT_PAGES = {"normal": 2500, "full": 1000}
_WAL_KEPT_BYTES = 64 * 1024 * 1024


def check_library() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise UnsupportedDatabase(f"Python has SQLite {sqlite3.sqlite_version}; upgrade it to 3.35 or later")
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT value FROM json_each('[]')")
        except sqlite3.OperationalError as error:
            raise UnsupportedDatabase(
                f"Python has SQLite {sqlite3.sqlite_version}, built without JSON; upgrade it to 3.38 or later,"
                " or build it with JSON1"
            ) from error


class Deadline:
    """How long to wait for other writers. Another thread may `expire` it, to end the wait."""

    __slots__ = ("_at",)

    def __init__(self, seconds: float) -> None:
        self._at = time.monotonic() + seconds

    def left(self) -> float:
        return self._at - time.monotonic()

    def expire(self) -> None:
        self._at = 0.0

    def retry_while_busy(self, attempt: Callable[[], T]) -> T:
        """Repeat an attempt while the database is locked.

        SQLite's own busy handler sleeps up to 100 ms at a time, which starves a writer among busy ones. It
        also cannot be interrupted, and a switch to WAL ignores it.
        """
        pause = 0.00005
        while True:
            try:
                return attempt()
            except sqlite3.OperationalError as error:
                if not is_busy(error) or self.left() <= 0:
                    raise
            time.sleep(pause)
            pause = min(pause * 1.3, 0.004)


class DatabaseFile:
    def __init__(self, path: str, *, synchronous: str, busy_timeout_s: float) -> None:
        self.path = os.path.realpath(path)
        self.busy_timeout_s = busy_timeout_s
        self._synchronous = synchronous
        self.identity: tuple[int, int] | None = None

    def deadline(self) -> Deadline:
        return Deadline(self.busy_timeout_s)

    def connect(self, deadline: Deadline, *, create: bool = False) -> sqlite3.Connection:
        """The first connection fixes the file's identity, and every later one must find the same."""
        if self.identity is not None:
            self.check_identity()
        connection = sqlite3.connect(
            f"{Path(self.path).as_uri()}?mode={'rwc' if create else 'rw'}",
            uri=True,
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            self.identity = self.identity or self.current_identity()
            deadline.retry_while_busy(lambda: connection.executescript(self._settings()))
        except BaseException:
            connection.close()
            raise
        return connection

    def current_identity(self, suffix: str = "") -> tuple[int, int] | None:
        try:
            status = os.stat(self.path + suffix)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_dev, status.st_ino

    def check_identity(self) -> None:
        current = self.current_identity()
        if current != self.identity:
            change = "deleted or moved" if current is None else "replaced"
            raise DatabaseGone(f"the database file {self.path!r} was {change}; open a new store")

    def _settings(self) -> str:
        # On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore both `fullfsync` pragmas.
        return f"""
            PRAGMA synchronous = {self._synchronous};
            PRAGMA fullfsync = {self._synchronous == "full"};
            PRAGMA checkpoint_fullfsync = ON;
            PRAGMA foreign_keys = ON;
            PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES[self._synchronous]};
            PRAGMA temp_store = MEMORY;
            PRAGMA journal_size_limit = {_WAL_KEPT_BYTES};
        """
