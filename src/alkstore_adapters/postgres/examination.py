"""What the doctor needs to know of Postgres."""

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.port import SqlPort
from alkstore_adapters.postgres.schema import quote
from alkstore_domain.diagnosis import EngineFacts, OldTransaction
from alkstore_domain.ports.running import Op
from alkstore_domain.revisions import SchemaRevision


def home_of(database: str) -> str:
    return f"postgres:{database}"


class PostgresExamination(SqlPort):
    def __init__(self, sql: Catalog, schema: str) -> None:
        super().__init__(sql)
        self._schema = schema

    def facts(self) -> Op[EngineFacts]:
        (revision,) = yield self._sql["schema_revision"]()
        oldest = yield self._sql["oldest_transaction"]()
        return EngineFacts(
            SchemaRevision(*revision),
            len(self.migration_scripts()),
            has_vacuum=True,
            oldest_transaction=OldTransaction(*oldest[0]) if oldest else None,
        )

    def home(self) -> Op[str]:
        ((database,),) = yield self._sql["current_database"]()
        return home_of(database)

    def migration_scripts(self) -> list[str]:
        first, *later = load_migrations(__package__, self._sql.dialect)
        return [f"CREATE SCHEMA IF NOT EXISTS {quote(self._schema)};\n\n{first}", *later]
