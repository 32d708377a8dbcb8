"""Upkeep on SQLite."""

from alkstore_adapters.common.jobs import SqlUpkeep
from alkstore_domain.ports.runner import Op


class SqliteUpkeep(SqlUpkeep):
    def tidy(self) -> Op[None]:
        """A delete frees its space at once, so nothing is left to clear."""
        yield from ()
