"""Opens a SQLite file, and looks after its connections until it closes, through any forks."""

import os
import sqlite3
import time
from functools import partial

from alkstore_adapters.common import forking
from alkstore_adapters.common.catalog import COMMON_TABLES, Catalog, Dialect
from alkstore_adapters.common.hub import CLOSED_BY_USER, Hub
from alkstore_adapters.common.jobs import JOB_FRAGMENTS
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.port import to_json
from alkstore_adapters.common.ports import assemble, read_micros
from alkstore_adapters.common.streams import SqlEvents
from alkstore_adapters.sqlite.async_runner import AsyncSqliteRunner
from alkstore_adapters.sqlite.errors import FAILURES
from alkstore_adapters.sqlite.examination import SqliteExamination
from alkstore_adapters.sqlite.locks import SqliteLocks
from alkstore_adapters.sqlite.notifications import Feed, SqliteNotifier
from alkstore_adapters.sqlite.runner import SqliteRunner
from alkstore_adapters.sqlite.settlement import SqliteSettlement
from alkstore_adapters.sqlite.substrate.bootstrap import bootstrap
from alkstore_adapters.sqlite.substrate.connections import Slot
from alkstore_adapters.sqlite.substrate.errors import Unsuitable, is_busy
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, check_library
from alkstore_adapters.sqlite.substrate.inherited import retake_idle_locks
from alkstore_adapters.sqlite.substrate.watcher import Watcher
from alkstore_adapters.sqlite.upkeep import SqliteUpkeep
from alkstore_adapters.sqlite.waking import SqliteWakeups
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Busy, Closed, DatabaseError
from alkstore_domain.ports.engine import Clock
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import NO_SCHEMA, SchemaRevision, pending_migrations
from alkstore_domain.store.settings import Settings

_PACKAGE = "alkstore_adapters.sqlite"
_SHORT_TRANSACTION_S = 0.1
_FORKED_IN_USE = (
    "this process was forked while a transaction or a connection was open on the SQLite file, and cannot use the file"
    " safely; close those before the fork, or spawn. Under uWSGI, set lazy-apps"
)

# A child inherits SQLite's record of the locks that its parent held, and new connections believe it.
_files_locked_at_fork: set[tuple[int, int] | None] = set()


def catalog(clock: Clock | None = None) -> Catalog:
    dialect = Dialect(
        table="__alkstore_{}".format,
        index_hint="INDEXED BY __alkstore_{}".format,
        now=(lambda: time.time_ns() // 1000) if clock is None else read_micros(clock),
        pack=to_json,
        tables=(*COMMON_TABLES, "notifications"),
    )
    return Catalog(_PACKAGE, dialect, **JOB_FRAGMENTS)


class SqliteEngine:
    def __init__(self, path: str, settings: Settings) -> None:
        sql = catalog(settings.clock)
        self.ports = assemble(
            sql,
            settlement=SqliteSettlement(sql),
            upkeep=SqliteUpkeep(sql),
            events=SqlEvents(sql),
            notifier=SqliteNotifier(sql),
            locks=SqliteLocks(sql),
            examination=SqliteExamination(sql, path),
        )
        self._hub = Hub()
        self._runners: list[SqliteRunner] = []
        self._held_for_fork: list[Slot] = []
        self._shm_at_fork: tuple[int, int] | None = None
        self._sql = sql
        self._path = path
        self._migrate = settings.migrate
        self._file = DatabaseFile(path, synchronous=settings.synchronous, busy_timeout_s=settings.busy_timeout_s)
        self.identity = DatabaseIdentity(self._file.path)
        self.wakeups = self.subscriptions = SqliteWakeups(self._file, self._hub, Feed(sql, self._hub.inboxes))
        self._is_open = False

    def open(self) -> None:
        forking.catch_up()
        with forking.no_fork:
            self._hub.check_open()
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
                raise DatabaseError(f"cannot open {self._path!r}: {_why(self._path, error)}") from error
            self._is_open = True
            forking.watch(self)

    def _start(self) -> None:
        check_library()
        if self._file.current_identity() in _files_locked_at_fork:
            raise Closed(_FORKED_IN_USE)
        patience = self._file.patience()
        connection = self._file.connect(patience, create=self._migrate)
        try:
            migrations = load_migrations(_PACKAGE, self._sql.dialect)
            bootstrap(connection, partial(_pending, migrations, self._migrate), patience)
            self.wakeups.start(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, RuntimeError):
                raise DatabaseError(f"cannot start the watcher: {error}") from error
            raise

    def runner(self) -> SqliteRunner:
        runner = SqliteRunner(self._file, self._hub)
        self._runners.append(runner)
        return runner

    def async_runner(self) -> AsyncSqliteRunner:
        return AsyncSqliteRunner(self.runner(), self._hub)

    def check_open(self) -> None:
        self._hub.check_open()

    def close(self) -> None:
        self._hub.close(CLOSED_BY_USER)
        with forking.no_fork:
            self.wakeups.stop()
            for runner in self._runners:
                runner.close()
            if not any(runner.in_session for runner in self._runners):
                forking.unwatch(self)

    def before_fork(self) -> None:
        self.wakeups.stop()
        for runner in self._runners:
            for slot in runner.slots:
                while not slot.lock.acquire(timeout=_SHORT_TRANSACTION_S):
                    if slot is runner.writer and runner.in_session:
                        break
                else:
                    slot.disconnect()
                    self._held_for_fork.append(slot)
        self._shm_at_fork = self._file.current_identity("-shm")

    def after_fork_in_parent(self) -> None:
        self._release_slots()
        self._shm_at_fork = None
        if self._hub.closed_because is None:
            self.wakeups.start()

    def after_fork_in_child(self) -> None:
        """Whatever `before_fork` did not close is left open and unused, because closing it could delete the WAL."""
        self._release_slots()
        holders: list[Watcher | Slot] = [
            *self.wakeups.disown(),
            *(slot for runner in self._runners for slot in runner.slots),
        ]
        was_in_use = any(holder.in_use for holder in holders)
        inherited = [connection for holder in holders if (connection := holder.disown()) is not None]
        if inherited:
            forking.keep_for_ever(inherited)
        shm, self._shm_at_fork = self._shm_at_fork or self._file.current_identity("-shm"), None
        if was_in_use or not retake_idle_locks(self._file.identity, shm, surely_open=bool(inherited)):
            _files_locked_at_fork.add(self._file.identity)
        forking.at_first_call(self._resume_in_child)

    def _release_slots(self) -> None:
        while self._held_for_fork:
            self._held_for_fork.pop().release()

    def _resume_in_child(self) -> None:
        if self._hub.closed_because is not None:
            return
        if self._file.identity in _files_locked_at_fork:
            self._hub.closed_because = _FORKED_IN_USE
        else:
            self.wakeups.start()


def _pending(migrations: list[str], migrate: bool, connection: sqlite3.Connection) -> list[str]:
    stored = NO_SCHEMA
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = '__alkstore_meta'").fetchall():
        stored = SchemaRevision(
            *connection.execute("SELECT revision, oldest_usable FROM __alkstore_meta").fetchall()[0]
        )
    return [migrations[n - 1] for n in unwrap(pending_migrations(stored, len(migrations), migrate=migrate))]


def _why(path: str, error: BaseException) -> str:
    """SQLite says "unable to open database file" for all of these."""
    if isinstance(error, Unsuitable):
        return str(error)
    if os.path.isdir(path):
        return "it is a folder"
    if not os.path.isdir(os.path.dirname(path) or "."):
        return "its folder does not exist"
    if not os.path.exists(path) and os.access(os.path.dirname(path) or ".", os.W_OK):
        return "it does not exist; check the path, or create it with `alkstore migrate` or migrate=True"
    return str(error)
