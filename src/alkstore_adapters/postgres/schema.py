"""Brings a schema to the current revision while it is in use, however many processes try at once (ADR 27).

One process migrates, under an advisory lock. The lock belongs to a transaction, since a pooler does not keep sessions.
The others poll for it: a statement that waited would hold a snapshot, and a concurrent index build waits for those.
"""

import logging
import time
from contextlib import closing

from psycopg.errors import LockNotAvailable

from alkstore_adapters.common.queries import Queries
from alkstore_adapters.postgres.connection.base import Connection
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_adapters.postgres.migration_steps import LOCK_TIMEOUT, Step, quote, steps
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Busy
from alkstore_domain.store.schema_version import MIGRATION_PATIENCE_S, NO_SCHEMA, SchemaRevision, pending_migrations

log = logging.getLogger("alkstore")

# A table of this size is indexed in some tens of milliseconds, so writers can wait for it.
SMALL_TABLE_BYTES = 8 * 2**20
_POLL_S = 0.05
_LOG_AFTER_S = 1.0
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    " SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
)
_SHORT_WAITS = f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'"
# Other transactions that hold a lock on the table $1 or, if $2, a snapshot. Autovacuum's does not count.
_BLOCKERS = """
    SELECT DISTINCT l.virtualtransaction,
        format('pid %s (%s)', a.pid, concat_ws(', ', a.usename, NULLIF(a.application_name, ''), a.state))
    FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a USING (pid)
    WHERE a.datname = current_database() AND a.pid <> pg_backend_pid() AND l.granted AND (
        l.relation = to_regclass($1) OR CAST($2 AS boolean) AND a.backend_xmin IS NOT NULL AND a.usename IS NOT NULL)
"""
# A concurrent index build in the schema $1 holds this lock.
_IS_BUILDING = """
    SELECT 1 FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_class c ON c.oid = l.relation
    WHERE c.relnamespace = to_regnamespace($1) AND l.mode = 'ShareUpdateExclusiveLock'
        AND cardinality(pg_blocking_pids(l.pid)) = 0
"""


class Migrator:
    def __init__(self, factory: ConnectionFactory, sql: Queries, schema: str, *, migrate: bool) -> None:
        self._factory = factory
        self._sql = sql
        self._schema = schema
        self._migrate = migrate
        self._patience_s = max(factory.busy_timeout_s, MIGRATION_PATIENCE_S)

    def bring_up_to_date(self, connection: Connection) -> None:
        """A current schema is only read, so a role without DDL rights can open it."""
        if not self._pending(connection):
            return
        connection.silence_limit_s = None  # the server is silent while it builds an index
        self._begin_alone(connection)
        if self._apply_at_once(connection):
            return
        self._begin_alone(connection)
        # That transaction only keeps the lock. CREATE INDEX CONCURRENTLY cannot run inside one.
        with closing(self._factory.connect()) as second:
            second.silence_limit_s = None
            self._apply_step_by_step(second)
        connection.run("COMMIT")

    def _pending(self, connection: Connection) -> range:
        stored = NO_SCHEMA
        lookup = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'meta'"
        if connection.run(lookup, [self._schema]):
            (row,) = connection.run(f"SELECT revision, oldest_usable FROM {quote(self._schema)}.meta")
            stored = SchemaRevision(*row)
        return unwrap(pending_migrations(stored, len(self._sql.dialect.migrations), migrate=self._migrate))

    def _steps(self, pending: range) -> list[Step]:
        return [step for n in pending for step in steps(self._sql.dialect.migrations[n - 1], self._schema)]

    def _begin_alone(self, connection: Connection) -> None:
        """Begin a transaction that has the advisory lock, and no snapshot."""
        lock = "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))"
        give_up_at = time.monotonic() + self._patience_s
        while True:
            connection.run(_BEGIN)
            if connection.run(lock, [f"alkstore migration {self._schema}"]) == [(True,)]:
                connection.run(_SHORT_WAITS)  # this also ends the portal of the query above, which kept its snapshot
                return
            connection.run("ROLLBACK")
            if connection.run(_IS_BUILDING, [quote(self._schema)]):
                give_up_at = time.monotonic() + self._patience_s
            elif time.monotonic() > give_up_at:
                raise self._gave_up("another process, which is migrating it and is held up")
            time.sleep(_POLL_S)

    def _apply_at_once(self, connection: Connection) -> bool:
        """Ends the transaction. Nothing is changed if a table is large, or is locked."""
        try:
            pending = self._pending(connection)  # read again, since another process may have migrated first
            if 1 in pending:
                # Not IF NOT EXISTS, which needs the right to create schemas even when this one was made for us.
                exists = connection.run("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1", [self._schema])
                connection.run("SET LOCAL lock_timeout = 0")  # nobody uses these tables yet
                statements = [*([] if exists else [f"CREATE SCHEMA {quote(self._schema)}"]), *self._sql.migrations()]
            else:
                planned = self._steps(pending)
                if any(_needs_concurrent_build(connection, step) for step in planned):
                    connection.run("ROLLBACK")
                    return False
                statements = [step.sql for step in planned]
            # In one message, so that the locks are released even if this process freezes.
            connection.run(";\n".join([*statements, "COMMIT"]))
        except LockNotAvailable:
            connection.run("ROLLBACK")
            return False
        return True

    def _apply_step_by_step(self, connection: Connection) -> None:
        """Each step locks one table, so it cannot deadlock with a transaction that uses several."""
        if connection.run("SELECT pg_backend_pid()") == [(connection.info.backend_pid,)]:  # there is no pooler
            connection.run("SET lock_timeout = 0; SET statement_timeout = 0")
        for step in self._steps(self._pending(connection)):
            if _needs_concurrent_build(connection, step):
                # The build would wait for these too, but silently, and for ever if one is our caller's.
                self._outwait(connection, step.table, snapshots=True, began=time.monotonic())
                log.info("migrating: building an index on %s", step.table)
                connection.run(step.concurrently)
            else:
                self._apply(connection, step)

    def _apply(self, connection: Connection, step: Step) -> None:
        began = time.monotonic()
        while True:
            try:
                connection.run(f"{_BEGIN}; {_SHORT_WAITS}; {step.sql}; COMMIT")
                return
            except LockNotAvailable:
                connection.run("ROLLBACK")
            self._outwait(connection, step.table, snapshots=False, began=began)

    def _outwait(self, connection: Connection, table: str, *, snapshots: bool, began: float) -> None:
        """Wait, without asking for a lock, until the transactions that are in the way now have ended."""
        blockers: dict[str, str] = dict(connection.run(_BLOCKERS, [table, snapshots]))
        log_at = time.monotonic() + _LOG_AFTER_S
        while blockers:
            names = ", ".join(sorted(blockers.values()))
            if (now := time.monotonic()) > began + self._patience_s:
                raise self._gave_up(f"the transactions of {names}")
            if now > log_at:
                log.warning("the migration of %s is waiting for the transactions of %s", table, names)
                log_at = now + 10 * _LOG_AFTER_S
            time.sleep(_POLL_S)
            blockers = {key: name for key, name in connection.run(_BLOCKERS, [table, snapshots]) if key in blockers}

    def _gave_up(self, cause: str) -> Busy:
        return Busy(
            f"cannot migrate the schema {self._schema!r}, after waiting {self._patience_s:g} s for {cause}. If a"
            " transaction of your own is open, open the store before it begins, or run `alkstore migrate` first"
        )


def _needs_concurrent_build(connection: Connection, step: Step) -> bool:
    size = "SELECT COALESCE(pg_relation_size(to_regclass($1)), 0)"
    return step.builds_index and connection.run(size, [step.table])[0][0] > SMALL_TABLE_BYTES
