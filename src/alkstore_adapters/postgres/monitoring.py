"""What the doctor needs to know of Postgres."""

from typing import Any
from weakref import WeakKeyDictionary

import psycopg

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.port import SqlPort
from alkstore_adapters.common.scripts import WHICH_CONNECTION
from alkstore_adapters.postgres.schema import quote
from alkstore_domain.monitoring.doctor import EngineStatus, OldTransaction, PreparedTransaction
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import SchemaRevision

_answers: WeakKeyDictionary[Any, DatabaseIdentity] = WeakKeyDictionary()


def read_identity(rows: Rows) -> DatabaseIdentity:
    """`rows` answer the statement `database_identity`."""
    ((database, port, started),) = rows
    return DatabaseIdentity(f"postgres:{database}", None if started is None else f"port {port}, up since {started}")


class PostgresExamination(SqlPort):
    def __init__(self, sql: Catalog, schema: str) -> None:
        super().__init__(sql)
        self._schema = schema

    def status(self) -> Op[EngineStatus]:
        (revision,) = yield self._sql["schema_revision"]()
        oldest = yield self._sql["oldest_transaction"]()
        prepared = yield self._sql["oldest_prepared_transaction"]()
        ((sees_all, role),) = yield self._sql["sees_all_sessions"]()
        return EngineStatus(
            SchemaRevision(*revision),
            len(self.migration_scripts()),
            has_vacuum=True,
            oldest_transaction=OldTransaction(*oldest[0]) if oldest else None,
            oldest_prepared=PreparedTransaction(*prepared[0]) if prepared else None,
            role_without_stats=None if sees_all else role,
        )

    def identity(self) -> Op[DatabaseIdentity]:
        connection = yield WHICH_CONNECTION
        if connection is None or (answer := _answers.get(connection)) is None:
            answer = read_identity((yield self._sql["database_identity"]()))
            if connection is not None:
                _answers[connection] = answer
        return answer

    def known_identity(self, tx: object) -> DatabaseIdentity | None:
        return _answers.get(tx) if isinstance(tx, psycopg.BaseConnection) else None

    def migration_scripts(self) -> list[str]:
        first, *later = load_migrations(__package__, self._sql.dialect)
        return [f"CREATE SCHEMA IF NOT EXISTS {quote(self._schema)};\n\n{first}", *later]
