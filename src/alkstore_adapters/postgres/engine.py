"""Opens a schema in a Postgres database."""

import logging
from collections.abc import Callable
from contextlib import closing

import psycopg

from alkstore_adapters.common import forking
from alkstore_adapters.common.queries import Dialect, Queries, read_micros
from alkstore_adapters.common.waiters import Lifecycle
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.base import Connection
from alkstore_adapters.postgres.connection.factory import ConnectionFactory, keeps_sessions
from alkstore_adapters.postgres.connection.pool import AsyncPool, Pool
from alkstore_adapters.postgres.errors import first_line, translate
from alkstore_adapters.postgres.migration_steps import quote
from alkstore_adapters.postgres.repositories import make_ports, read_identity
from alkstore_adapters.postgres.runner import AsyncPostgresRunner, PostgresRunner
from alkstore_adapters.postgres.schema import Migrator
from alkstore_adapters.postgres.tables import PostgresTables
from alkstore_adapters.postgres.wakeups.listener import PostgresWakeups
from alkstore_adapters.postgres.wakeups.notifier import WakeNotifier
from alkstore_domain.errors import DatabaseError
from alkstore_domain.ports.copying import Side
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.settings import Settings
from alkstore_domain.store.urls import connect_advice

log = logging.getLogger("alkstore")

DIALECT = Dialect(
    "alkstore_adapters.postgres",
    index_hint="",
    tokens={
        # now() is the transaction's start. This is the statement's, which is still stable enough for an index.
        "now": "CAST(date_part('epoch', statement_timestamp()) * 1000000 AS bigint)",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
        "for_update": "FOR UPDATE",
        "for_share": "FOR SHARE",
        # Whether this transaction wrote the row, so that other writers cannot see it yet.
        "is_unseen": "xmin = CAST(pg_current_xact_id() AS xid)",
        # :ids is a JSON array. `translate` would be shorter, and several times slower.
        "in_ids": "= ANY (CAST(replace(replace(:ids, '[', '{'), ']', '}') AS bigint[]))",
        # 1 if a listener holds the `results_lock`, and otherwise 0. Taking the lock is the one cheap way to tell.
        "results_are_awaited": "CASE WHEN pg_try_advisory_lock(CAST(:results_lock AS bigint))"
        " THEN CAST(NOT pg_advisory_unlock(CAST(:results_lock AS bigint)) AS integer) ELSE 1 END",
        "json_each": "json_array_elements_text",
        "json_array": "json_build_array",
        "raw": "text",
        "payload_bytes": "octet_length(payload)",
        "greatest": "GREATEST",
        "position": "strpos",
        "size": "octet_length",
        "bytewise": 'COLLATE "C"',
    },
)


class PostgresEngine:
    def __init__(
        self, url: str, listen_url: str | None, settings: Settings, current_url: Callable[[], str] | None = None
    ) -> None:
        address = Address(url, current_url)
        self._factory = ConnectionFactory(address, settings)
        clock = None if settings.clock is None else read_micros(settings.clock)
        self._sql = Queries(DIALECT, f"{quote(settings.schema)}.", clock, self._factory.encoding.encode)
        self.ports = make_ports(self._sql, settings.schema, self._factory.encoding, exact_order=settings.exact_order)
        self._settings = settings
        self._lifecycle = Lifecycle()
        self.check_open = self._lifecycle.check_open
        self.raise_if_closed = self._lifecycle.raise_if_closed
        self._notifier = WakeNotifier(self._sql["notify"], settings.schema, enabled=settings.wake_workers)
        self._runners: list[PostgresRunner | AsyncPostgresRunner] = []
        direct = address.alternative(listen_url) if listen_url else None if settings.pooler else address
        listening = None if direct is None else ConnectionFactory(direct, settings, "alkstore-listener")
        self.wakeups = self.subscriptions = PostgresWakeups(self._lifecycle, listening, settings.schema)
        self.identity = DatabaseIdentity("postgres")
        self._connect_advice = connect_advice(url)

    def open(self) -> None:
        self.check_open()
        self.identity = self._migrate()
        with forking.no_fork:
            self.check_open()
            forking.watch(self)

    def _connect(self, name: str) -> Connection:
        try:
            return self._factory.connect()
        except psycopg.Error as error:
            raise DatabaseError(f"cannot connect to {name} ({first_line(error)}); {self._connect_advice}") from error

    def _migrate(self) -> DatabaseIdentity:
        migrator = Migrator(self._factory, self._sql, self._settings.schema, migrate=self._settings.migrate)
        connection = self._connect("Postgres")
        try:
            with closing(connection):
                migrator.bring_up_to_date(connection)
                self._check_listening(connection)
                # Asked of the server, since the name in a pooler's URL is only an alias.
                return read_identity(connection.run(self._sql["database_identity"]().bind()[0]))
        except psycopg.Error as error:
            raise translate(error) from error

    def _check_listening(self, connection: Connection) -> None:
        would_listen_here = not self._settings.pooler and not self._settings.listen_url
        if would_listen_here and connection.mode.pooler and not keeps_sessions(connection, self._factory):
            self.wakeups.factory = None
            log.warning(
                "the URL leads to a pooler that shares its sessions, so waiters poll;"
                " give listen_url= a direct connection, or pooler=True to accept that"
            )

    def runner(self) -> PostgresRunner:
        pool = Pool(self._factory, self._lifecycle, self._settings.pool_size)
        self._runners.append(runner := PostgresRunner(pool, self._notifier))
        return runner

    def async_runner(self) -> AsyncPostgresRunner:
        pool = AsyncPool(self._factory, self._lifecycle, self._settings.pool_size)
        self._runners.append(runner := AsyncPostgresRunner(pool, self._notifier))
        return runner

    def tables(self, side: Side) -> PostgresTables:
        return PostgresTables(self._connect(f"the {side}"), self._factory, self._sql, side)

    def close(self) -> None:
        self._lifecycle.close()
        self.wakeups.stop()
        for runner in self._runners:
            runner.close()
        with forking.no_fork:
            forking.unwatch(self)

    def before_fork(self) -> None:
        """There is nothing to close: the parent keeps its connections, and the child makes its own."""

    def after_fork_in_parent(self) -> None:
        """There is nothing to reopen, because `before_fork` closed nothing."""

    def after_fork_in_child(self) -> None:
        self.wakeups.after_fork_in_child()
        for runner in self._runners:
            runner.after_fork_in_child()
