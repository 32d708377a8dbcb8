"""Keeps `ANALYZE` from making our statements scan.

These tables swing between empty and huge. Once `ANALYZE` has seen one nearly empty, SQLite prefers reading all of it
to looking rows up by id. `INDEXED BY` cannot name the rowid, so those statistics are deleted, and SQLite assumes a
large table again.
"""

from alkstore_adapters.sqlite.substrate.connections import Writer
from alkstore_adapters.sqlite.substrate.file import Deadline

WRITES_BETWEEN_CHECKS = 100

_EVER_ANALYZED = "SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'"
_SEEN_SMALL = """
    SELECT tbl FROM sqlite_stat1
    WHERE tbl IN ('__alkstore_jobs', '__alkstore_vacancies', '__alkstore_events', '__alkstore_notifications')
    GROUP BY tbl HAVING max(CAST(stat AS integer)) < 1000
"""
_FORGET = (
    f"DELETE FROM sqlite_stat1 WHERE tbl IN ({_SEEN_SMALL})",
    # Other connections read the statistics again only after a change of schema.
    "CREATE VIEW __alkstore_replan AS SELECT 1",
    "DROP VIEW __alkstore_replan",
)


def forget_misleading_statistics(writer: Writer, deadline: Deadline) -> None:
    """Call it while holding the writer, and outside a transaction."""

    def execute(sql: str) -> object:
        return writer.execute(lambda: (sql, ()), deadline)

    if execute(_EVER_ANALYZED) and execute(_SEEN_SMALL):
        writer.begin(deadline)
        for sql in _FORGET:
            execute(sql)
        writer.commit()
        writer.disconnect()  # a connection's own change of schema does not make it read them again
