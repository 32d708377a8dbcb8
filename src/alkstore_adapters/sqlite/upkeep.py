"""JobMaintenance on SQLite."""

from alkstore_adapters.common.jobs import SqlJobMaintenance
from alkstore_domain.ports.runner import Op


class SqliteUpkeep(SqlJobMaintenance):
    def vacuum(self) -> Op[None]:
        """A delete frees its space at once, so nothing is left to clear."""
        yield from ()
