"""Searching the jobs."""

from collections.abc import Sequence

from alkstore_adapters.common.queries import Params
from alkstore_adapters.common.repositories.base import Repository, to_json
from alkstore_domain.jobs.job import STATE_OF, JobRow
from alkstore_domain.jobs.search import JobFilter, prefilter
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.search import Index, Span


class SqlJobSearch(Repository):
    def span(self, index: Index | None, low: int, high: int, limit: int, *, newest_first: bool) -> Op[Span | None]:
        query = self._sql["span_of_newest"] if newest_first else self._sql["span_of_oldest"]
        (row,) = yield query(n=limit, **_range(index, low, high))
        return Span(*row) if row[0] else None

    def candidates(self, index: Index | None, low: int, high: int, wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        phases = " ".join(phase for phase, state in STATE_OF.items() if state is wanted.state)
        rows = yield self._sql["search_candidates"](
            **_range(index, low, high),
            **prefilter(wanted)._asdict(),
            queue=wanted.queue,
            phases=phases or None,
            task=wanted.task,
            key=wanted.key,
            error_type=wanted.error_type,
            since=wanted.since,
            until=wanted.until,
        )
        return list(rows)

    def read(self, ids: Sequence[int]) -> Op[list[JobRow]]:
        return list(map(JobRow._make, (yield self._sql["read_found"](ids=to_json(ids)))))

    def lock(self, ids: Sequence[int]) -> Op[list[JobRow]]:
        return list(map(JobRow._make, (yield self._sql["lock_found"](ids=to_json(ids)))))


def _range(index: Index | None, low: int, high: int) -> Params:
    queue, state = ("", "all") if index is None else (index.queue, index.state.value)
    return {"index": state, "index_queue": queue, "low": low, "high": high}
