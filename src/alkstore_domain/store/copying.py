"""When one store may be copied into another, and when the copy is whole (ADR 37)."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.errors import DatabaseError
from alkstore_domain.monitoring.records import LIVE_FOR, WorkerRecord
from alkstore_domain.ports.copying import Row, Side
from alkstore_domain.units import SECOND, Micros

# The one table that has a row in an empty store.
META = "meta"
BATCH_ROWS = 2000
BATCH_CHARACTERS = 2**21
_WORKERS_NAMED = 5


def check_revision(side: Side, stored: int, library: int) -> Decision[None]:
    """A newer schema is refused too, although a store can open it: this library does not know all of its tables."""
    if stored == 0:
        return _refuse(f"the {side} has no alkstore tables; check its URL and its schema")
    if stored != library:
        cure = "run `alkstore migrate` on it first" if stored < library else "upgrade alkstore"
        return _refuse(f"the {side}'s schema is at revision {stored}, not {library}; {cure}")
    return Success(None)


def check_distinct(source: Hashable, target: Hashable) -> Decision[None]:
    if source == target:
        return invalid("the source and the target are the same store; give another file, database or --target-schema")
    return Success(None)


def check_no_workers(workers: Iterable[WorkerRecord], now: Micros) -> Decision[None]:
    if live := [f"{worker.host}:{worker.pid}" for worker in workers if worker.is_live(now)]:
        names = ", ".join(live[:_WORKERS_NAMED]) + (", ..." if len(live) > _WORKERS_NAMED else "")
        return _refuse(
            f"the source has live workers ({names}), so its jobs would run twice; stop them first."
            f" One that was killed counts as live for {LIVE_FOR // SECOND} s"
        )
    return Success(None)


def check_empty(counts: Mapping[str, int]) -> Decision[None]:
    if held := [f"{table}: {count:,}" for table, count in counts.items() if count and table != META]:
        return _refuse(f"the target is not empty ({', '.join(held)}); copy into a store that no worker has used")
    return Success(None)


def check_columns(source: Mapping[str, Sequence[str]], target: Mapping[str, Sequence[str]]) -> Decision[None]:
    ours, theirs = ({f"{table}.{name}" for table in side for name in side[table]} for side in (source, target))
    if ours != theirs:
        return _refuse(f"only one of the two stores has the columns {', '.join(sorted(ours ^ theirs))}")
    return Success(None)


def check_counts(source: Mapping[str, int], target: Mapping[str, int]) -> Decision[None]:
    if wrong := [f"{table}: {target[table]:,}, not {n:,}" for table, n in source.items() if target[table] != n]:
        return _refuse(f"the target did not get the source's rows ({'; '.join(wrong)}), so the copy was rolled back")
    return Success(None)


def merged_counters(source: Mapping[str, int], target: Mapping[str, int]) -> dict[str, int]:
    """A target that was used and emptied has given out numbers too, and none of those may return either."""
    return {table: max(source[table], last) for table, last in target.items()}


def batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += sum([len(value) for value in row if type(value) is str])
        if len(batch) == BATCH_ROWS or characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _refuse(problem: str) -> Decision[None]:
    return Failure(DatabaseError(problem))
