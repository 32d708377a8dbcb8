"""Opens a SQLite file, and looks after its connections until it closes, through any forks."""

import os
import sqlite3
import time
from functools import partial

from alkstore_adapters.common import forking
from alkstore_adapters.common.queries import Dialect, Queries, read_micros
from alkstore_adapters.common.waiters import Lifecycle
from alkstore_adapters.sqlite.errors import FAILURES
from alkstore_adapters.sqlite.repositories import make_ports
from alkstore_adapters.sqlite.runner import SqliteRunner
from alkstore_adapters.sqlite.substrate.bootstrap import bootstrap, bootstrap_in_place
from alkstore_adapters.sqlite.substrate.connections import LockedConnection
from alkstore_adapters.sqlite.substrate.errors import UnsupportedDatabase, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, check_library
from alkstore_adapters.sqlite.substrate.fork_locks import retake_idle_locks
from alkstore_adapters.sqlite.substrate.watcher import Watcher
from alkstore_adapters.sqlite.tables import SqliteTables
from alkstore_adapters.sqlite.wakeups import SqliteWakeups
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Busy, Closed, DatabaseError
from alkstore_domain.ports.copying import Side
from alkstore_domain.ports.runner import AsyncRunner
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import MIGRATION_PATIENCE_S, NO_SCHEMA, SchemaRevision, pending_migrations
from alkstore_domain.store.settings import Settings

DIALECT = Dialect(
    "alkstore_adapters.sqlite",
    index_hint="INDEXED BY __alkstore_{}",
    tokens={
        "now": ":now",
        **dict.fromkeys(("skip_locked", "for_update", "for_share"), ""),  # the one writer has the whole database
        "is_unseen": "FALSE",  # no other writer runs before this one commits
        "in_ids": "IN (SELECT value FROM json_each(:ids))",
        "json_each": "json_each",
        "json_array": "json_array",
        "raw": "BLOB",
        "payload_bytes": "length(CAST(payload AS BLOB))",
        "greatest": "max",
        "position": "instr",
        "size": "length",
        "bytewise": "",
    },
)
_SHORT_TRANSACTION_S = 0.1
_FORKED_IN_USE = (
    "this process was forked while a transaction or a connection was open on the SQLite file, and cannot use the file"
    " safely; close those before the fork, or spawn. Under uWSGI, set lazy-apps"
)

# A child inherits SQLite's record of the locks that its parent held, and new connections believe it.
_files_locked_at_fork: set[tuple[int, int] | None] = set()


class SqliteEngine:
    def __init__(self, path: str, settings: Settings) -> None:
        clock = (lambda: time.time_ns() // 1000) if settings.clock is None else read_micros(settings.clock)
        self._sql = Queries(DIALECT, "__alkstore_", clock)
        self._lifecycle = Lifecycle()
        self.check_open = self._lifecycle.check_open
        self.raise_if_closed = self._lifecycle.raise_if_closed
        self._runners: list[SqliteRunner] = []
        self._held_for_fork: list[LockedConnection] = []
        self._shm_at_fork: tuple[int, int] | None = None
        self._path = path
        self._migrate = settings.migrate
        self._file = DatabaseFile(path, synchronous=settings.synchronous, busy_timeout_s=settings.busy_timeout_s)
        self.ports = make_ports(self._sql, self._file.path)
        self.path = self._file.path
        self.identity = DatabaseIdentity(self._file.path)
        self.wakeups = self.subscriptions = SqliteWakeups(self._lifecycle, self._file, self._sql)
        self._is_open = False

    def open(self) -> None:
        forking.finish_fork()
        with forking.no_fork:
            self.check_open()
            if self._is_open:
                return
            try:
                self._start()
            except FAILURES as error:
                if is_busy(error):
                    raise Busy(
                        f"cannot set up {self._path!r}, because it stayed locked. If that is by your own transaction,"
                        " open the store before it begins, as app.open() at start-up does"
                    ) from error
                raise DatabaseError(f"cannot open {self._path!r}: {_open_failure(self._path, error)}") from error
            self._is_open = True
            forking.watch(self)

    def _start(self) -> None:
        check_library()
        if self._file.current_identity() in _files_locked_at_fork:
            raise Closed(_FORKED_IN_USE)
        deadline = self._file.deadline()
        connection = self._file.connect(deadline, create=self._migrate)
        try:
            bootstrap(
                connection, partial(_pending, self._sql.migrations(), self._migrate), deadline, MIGRATION_PATIENCE_S
            )
            self.wakeups.start(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, RuntimeError):
                raise DatabaseError(f"cannot start the watcher: {error}") from error
            raise

    def migrate_in_place(self, connection: sqlite3.Connection) -> None:
        """Migrate a test's database through the test's own connection. The engine stays unopened."""
        bootstrap_in_place(connection, partial(_pending, self._sql.migrations(), True))

    def runner(self) -> SqliteRunner:
        runner = SqliteRunner(self._file, self._lifecycle)
        self._runners.append(runner)
        return runner

    def async_runner(self) -> AsyncRunner:
        from alkstore_adapters.sqlite.async_runner import AsyncSqliteRunner  # it loads asyncio

        return AsyncSqliteRunner(self.runner())

    def tables(self, side: Side) -> SqliteTables:
        try:
            check_library()
            connection = self._file.connect(self._file.deadline(), create=self._migrate)
        except FAILURES as error:
            raise DatabaseError(
                f"cannot open the {side}, {self._path!r}: {_open_failure(self._path, error)}"
            ) from error
        return SqliteTables(connection, self._file, self._sql, side)

    def close(self) -> None:
        self._lifecycle.close()
        with forking.no_fork:
            self.wakeups.stop()
            for runner in self._runners:
                runner.close()
            if not any(runner.in_transaction for runner in self._runners):
                forking.unwatch(self)

    def before_fork(self) -> None:
        self.wakeups.stop()
        for runner in self._runners:
            for each in runner.connections:
                while not each.lock.acquire(timeout=_SHORT_TRANSACTION_S):
                    if each is runner.writer and runner.in_transaction:
                        break
                else:
                    each.disconnect()
                    self._held_for_fork.append(each)
        self._shm_at_fork = self._file.current_identity("-shm")

    def after_fork_in_parent(self) -> None:
        self._release_connections()
        self._shm_at_fork = None
        if self._lifecycle.closed_because is None:
            self.wakeups.start()

    def after_fork_in_child(self) -> None:
        """Whatever `before_fork` did not close is left open and unused, because closing it could delete the WAL."""
        self._release_connections()
        holders: list[Watcher | LockedConnection] = [
            *self.wakeups.disown(),
            *(each for runner in self._runners for each in runner.connections),
        ]
        was_in_use = any(holder.in_use for holder in holders)
        inherited = [connection for holder in holders if (connection := holder.disown()) is not None]
        if inherited:
            forking.leak(inherited)
        shm, self._shm_at_fork = self._shm_at_fork or self._file.current_identity("-shm"), None
        if was_in_use or not retake_idle_locks(self._file.identity, shm, surely_open=bool(inherited)):
            _files_locked_at_fork.add(self._file.identity)
        forking.at_first_call(self._resume_in_child)

    def _release_connections(self) -> None:
        while self._held_for_fork:
            self._held_for_fork.pop().release()

    def _resume_in_child(self) -> None:
        if self._lifecycle.closed_because is not None:
            return
        if self._file.identity in _files_locked_at_fork:
            self._lifecycle.closed_because = _FORKED_IN_USE
        else:
            self.wakeups.start()


def _pending(migrations: list[str], migrate: bool, connection: sqlite3.Connection) -> list[str]:
    stored = NO_SCHEMA
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = '__alkstore_meta'").fetchall():
        row, *_ = connection.execute("SELECT revision, oldest_usable FROM __alkstore_meta")
        stored = SchemaRevision(*row)
    return [migrations[n - 1] for n in unwrap(pending_migrations(stored, len(migrations), migrate=migrate))]


def _open_failure(path: str, error: BaseException) -> str:
    """SQLite says "unable to open database file" for all of these."""
    if isinstance(error, UnsupportedDatabase):
        return str(error)
    if os.path.isdir(path):
        return "it is a folder"
    if not os.path.isdir(os.path.dirname(path) or "."):
        return "its folder does not exist"
    if not os.path.exists(path) and os.access(os.path.dirname(path) or ".", os.W_OK):
        return (
            "it does not exist; check the path, or create it with `alkstore migrate` (in Django, `manage.py migrate`)"
            " or migrate=True"
        )
    return str(error)
