"""Opens a schema in a Postgres database."""

import logging
from collections.abc import Callable
from contextlib import closing

import psycopg

from alkstore_adapters.common import forking
from alkstore_adapters.common.catalog import COMMON_TABLES, Catalog, Dialect
from alkstore_adapters.common.hub import CLOSED_BY_USER, Hub
from alkstore_adapters.common.jobs import JOB_FRAGMENTS
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.ports import assemble, read_micros
from alkstore_adapters.postgres.address import Address
from alkstore_adapters.postgres.async_runner import AsyncPostgresRunner
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import Connection
from alkstore_adapters.postgres.errors import first_line, translate
from alkstore_adapters.postgres.examination import PostgresExamination, read_identity
from alkstore_adapters.postgres.hints import Hints
from alkstore_adapters.postgres.locks import PostgresLocks
from alkstore_adapters.postgres.notifications import PostgresNotifier
from alkstore_adapters.postgres.poolers import keeps_sessions
from alkstore_adapters.postgres.runner import PostgresRunner
from alkstore_adapters.postgres.schema import bring_up_to_date, quote
from alkstore_adapters.postgres.settlement import PostgresSettlement
from alkstore_adapters.postgres.streams import PostgresEvents
from alkstore_adapters.postgres.upkeep import PostgresUpkeep
from alkstore_adapters.postgres.waking import PostgresWakeups
from alkstore_domain.errors import DatabaseError
from alkstore_domain.ports.engine import Clock
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.settings import Settings
from alkstore_domain.store.urls import connect_advice

log = logging.getLogger("alkstore")

_PACKAGE = "alkstore_adapters.postgres"


def catalog(schema: str, clock: Clock | None = None) -> Catalog:
    dialect = Dialect(
        table=lambda name: f"{quote(schema)}.{name}",
        index_hint=lambda _: "",
        now=None if clock is None else read_micros(clock),
        pack="\n".join,
        tables=(*COMMON_TABLES, "staged_events"),
    )
    return Catalog(_PACKAGE, dialect, **JOB_FRAGMENTS, now="{server_now}" if clock is None else "{given_now}")


class PostgresEngine:
    def __init__(
        self, url: str, listen_url: str | None, settings: Settings, current_url: Callable[[], str] | None = None
    ) -> None:
        sql = catalog(settings.schema, settings.clock)
        address = Address(url, current_url)
        self._connector = Connector(address, settings)
        self.ports = assemble(
            sql,
            settlement=PostgresSettlement(sql, self._connector.encoding),
            upkeep=PostgresUpkeep(sql, settings.schema),
            events=PostgresEvents(sql),
            notifier=PostgresNotifier(sql, settings.schema),
            locks=PostgresLocks(sql),
            examination=PostgresExamination(sql, settings.schema),
        )
        self._settings = settings
        self._hub = Hub()
        self._hints = Hints(sql, settings.schema, enabled=settings.wake_workers)
        self._runners: list[PostgresRunner | AsyncPostgresRunner] = []
        direct = address.beside(listen_url) if listen_url else None if settings.pooler else address
        listening = None if direct is None else Connector(direct, settings, "alkstore-listener")
        self.wakeups = self.subscriptions = PostgresWakeups(listening, self._hub, settings.schema)
        self.identity = DatabaseIdentity("postgres")
        self._identity_query = sql["database_identity"]().bind("%s")[0]
        self._connect_advice = connect_advice(url)
        self._dialect = sql.dialect

    def open(self) -> None:
        self._hub.check_open()
        self.identity = self._migrate(load_migrations(_PACKAGE, self._dialect))
        with forking.no_fork:
            self._hub.check_open()
            forking.watch(self)

    def _migrate(self, migrations: list[str]) -> DatabaseIdentity:
        try:
            connection = self._connector.connect()
        except psycopg.Error as error:
            raise DatabaseError(f"cannot connect to Postgres ({first_line(error)}); {self._connect_advice}") from error
        try:
            with closing(connection):
                bring_up_to_date(connection, self._settings.schema, migrations, migrate=self._settings.migrate)
                self._check_listening(connection)
                # Asked of the server, since the name in a pooler's URL is only an alias.
                return read_identity(connection.run(self._identity_query))
        except psycopg.Error as error:
            raise translate(error) from error

    def _check_listening(self, connection: Connection) -> None:
        would_listen_here = not self._settings.pooler and not self._settings.listen_url
        if would_listen_here and connection.mode.pooler and not keeps_sessions(connection, self._connector):
            self.wakeups.poll_only()
            log.warning(
                "the URL leads to a pooler that shares its sessions, so waiters poll;"
                " give listen_url= a direct connection, or pooler=True to accept that"
            )

    def runner(self) -> PostgresRunner:
        runner = PostgresRunner(self._connector, self._hub, self._hints, self._settings.pool_size)
        self._runners.append(runner)
        return runner

    def async_runner(self) -> AsyncPostgresRunner:
        runner = AsyncPostgresRunner(self._connector, self._hub, self._hints, self._settings.pool_size)
        self._runners.append(runner)
        return runner

    def check_open(self) -> None:
        self._hub.check_open()

    def close(self) -> None:
        self._hub.close(CLOSED_BY_USER)
        self.wakeups.stop()
        for runner in self._runners:
            runner.close()
        with forking.no_fork:
            forking.unwatch(self)

    def before_fork(self) -> None:
        """The parent keeps its connections."""

    def after_fork_in_parent(self) -> None:
        """The parent kept its connections."""

    def after_fork_in_child(self) -> None:
        self.wakeups.after_fork_in_child()
        for runner in self._runners:
            runner.after_fork_in_child()
