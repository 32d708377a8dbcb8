"""Copies one store into another (ADR 37)."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from alkstore_domain.decisions import unwrap
from alkstore_domain.ports.copying import Tables
from alkstore_domain.ports.engine import CopyableEngine
from alkstore_domain.store import copying

# It gets how many rows have been copied, and how many there are.
Report = Callable[[int, int], object]


class Copied(NamedTuple):
    counts: dict[str, int]
    # Whether the source gained or lost rows after its snapshot. An update alone does not show.
    source_changed: bool


def copy_store(source_engine: CopyableEngine, target_engine: CopyableEngine, report: Report) -> Copied:
    """Neither engine is open. The target is not touched until the source has passed its checks."""
    with closing(source_engine.tables("source")) as source:
        source.begin_reading()
        unwrap(copying.check_revision("source", source.revision(), source.library_revision))
        _check_no_workers(source_engine, source)
        counts, counters = source.counts(), source.counters()

        with closing(target_engine.tables("target")) as target:
            unwrap(copying.check_distinct(source.identity(), target.identity()))
            if target.revision() == 0:
                with closing(target_engine):
                    target_engine.open()
            unwrap(copying.check_revision("target", target.revision(), target.library_revision))

            target.begin_writing()
            unwrap(copying.check_empty(target.counts()))
            merged = copying.merged_counters(counters, target.counters())
            _copy_rows(source, target, sum(counts.values()), report)
            target.set_counters(merged)
            unwrap(copying.check_counts(counts, target.counts()))

            # A new snapshot shows what happened on the source meanwhile.
            source.commit()
            source.begin_reading()
            _check_no_workers(source_engine, source)
            changed = (source.counts(), source.counters()) != (counts, counters)
            target.commit()
    return Copied({table: count for table, count in counts.items() if table != copying.META}, changed)


def _check_no_workers(engine: CopyableEngine, source: Tables) -> None:
    unwrap(copying.check_no_workers(source.run(engine.ports.workers.all()), source.run(engine.ports.now())))


def _copy_rows(source: Tables, target: Tables, total: int, report: Report) -> None:
    tables, copied = source.columns(), 0
    unwrap(copying.check_columns(tables, target.columns()))
    target.delete_all(copying.META)
    for table, columns in tables.items():
        with closing(source.rows(table, columns)) as rows:
            for batch in copying.batches(rows):
                target.insert(table, columns, batch)
                copied += len(batch)
                report(copied, total)
