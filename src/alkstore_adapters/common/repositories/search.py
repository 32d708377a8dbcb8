"""Searching the jobs."""

from collections.abc import Sequence

from alkstore_adapters.common.queries import Params
from alkstore_adapters.common.repositories.base import Repository, column, to_json
from alkstore_domain.jobs.job import STATE_OF, JobRow, JobState
from alkstore_domain.jobs.search import JobFilter, prefilter
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.search import Index, Span
from alkstore_domain.validation import INT64_MAX

# How many jobs each walk of the primary key passes, as multiples of how many are wanted.
_WALKS = (1, 8, 32)


class SqlJobSearch(Repository):
    def span(self, index: Index | None, low: int, high: int, limit: int, *, newest_first: bool) -> Op[Span | None]:
        query = self._sql["span_of_newest"] if newest_first else self._sql["span_of_oldest"]
        (row,) = yield query(n=limit, **_range(index, low, high))
        return Span(*row) if row[0] else None

    def ids_in_state(
        self, state: JobState, queue: str | None, low: int, high: int, limit: int, *, newest_first: bool = False
    ) -> Op[list[int]]:
        """No index has these jobs in the order of their ids.

        Where they are close together, the primary key finds a page of them soonest. Where they are not, their own
        indexes are read whole, which passes no done job. Doing that for every page would make a long list quadratic.
        """
        ids: list[int] = []
        for factor in _WALKS:
            reach = min(factor * limit, INT64_MAX)
            if (span := (yield from self.span(None, low, high, reach, newest_first=newest_first))) is None:
                return ids
            rows = yield self._sql["ids_by_walking"](low=span.low, high=span.high, queue=queue, phases=_phases(state))
            ids += sorted(column(rows), reverse=newest_first)
            low, high = (low, span.low - 1) if newest_first else (span.high + 1, high)
            if len(ids) >= limit or span.jobs < reach or low > high:
                return ids[:limit]
        within = {"low": low, "high": high, "direction": -1 if newest_first else 1, "n": limit}
        for name in [queue] if queue is not None else column((yield self._sql["queue_names"]())):
            ids += column((yield self._sql["ids_by_index"](index=state.value, queue=name, **within)))
        return sorted(ids, reverse=newest_first)[:limit]

    def candidates(self, index: Index | None, low: int, high: int, wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        return self._candidates(_range(index, low, high) | {"ids": "[]"}, wanted)

    def candidates_among(self, ids: Sequence[int], wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        return self._candidates(_range(None, 0, 0) | {"index": "ids", "ids": to_json(ids)}, wanted)

    def _candidates(self, among: Params, wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        rows = yield self._sql["search_candidates"](
            **among,
            **prefilter(wanted)._asdict(),
            queue=wanted.queue,
            phases=_phases(wanted.state) or None,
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


def _phases(wanted: JobState | None) -> str:
    return " ".join(phase for phase, state in STATE_OF.items() if state is wanted)


def _range(index: Index | None, low: int, high: int) -> Params:
    queue, state = ("", "all") if index is None else (index.queue, index.state.value)
    return {"index": state, "index_queue": queue, "low": low, "high": high}
