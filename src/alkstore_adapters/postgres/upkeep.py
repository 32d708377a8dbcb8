"""JobMaintenance on Postgres, where every claim steps over the index entries of jobs that have left, until a vacuum."""

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.jobs import SqlJobMaintenance
from alkstore_domain.ports.runner import EngineStep, Op

# The first step of an operation that cannot run inside a transaction.
NO_TRANSACTION = EngineStep()


class PostgresUpkeep(SqlJobMaintenance):
    def __init__(self, sql: Catalog, schema: str) -> None:
        super().__init__(sql)
        self._schema = schema

    def vacuum(self) -> Op[None]:
        """Autovacuum comes once a minute at best, and a busy queue slows well before that."""
        yield NO_TRANSACTION
        if (yield self._sql["is_cluttered"](schema=self._schema)):
            yield self._sql["vacuum"]()
