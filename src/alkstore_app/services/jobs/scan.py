"""Reading the jobs that match a filter, in steps that each take little time and little memory."""

import time
from collections import deque

from alkstore_app.runtime.procedures import Procedure
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.search import JobFilter, matches
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.search import Index
from alkstore_domain.validation import INT64_MAX

READ_JOBS = 500
_READ_BYTES = 1024 * 1024
# An index is read one queue at a time, so with more queues than this it is quicker to start from the primary key.
_MOST_INDEXES = 50
# Finding one id may pass dozens of other jobs, so a window of ids is smaller than a range.
_MOST_IDS = 2000


class BatchSize:
    """How many jobs to take next, so that a step lasts about `target_s` whatever the jobs and the network are like."""

    def __init__(self, least: int, most: int, target_s: float) -> None:
        self.jobs = self._least = least
        self._most, self._target_s = most, target_s

    def record(self, jobs: int, seconds: float) -> None:
        fitting = int(jobs * self._target_s / max(seconds, 1e-6))
        self.jobs = max(self._least, min(fitting, 4 * self.jobs, self._most))


class Scan:
    """A walk over the ids from `low` to `high`. SQL picks the candidates in one window of ids at a time."""

    def __init__(
        self, ports: Ports, wanted: JobFilter, low: int = 1, high: int = INT64_MAX, *, newest_first: bool = True
    ) -> None:
        self._ports, self.wanted, self._newest_first = ports, wanted, newest_first
        self._low, self._high = low, high
        self._indexes: list[Index | None] | None = None
        self._window = BatchSize(100, 20_000, target_s=0.05)
        self._candidates: deque[tuple[int, int]] = deque()
        self.looked_at = 0

    @property
    def finished(self) -> bool:
        return self._low > self._high and not self._candidates

    @property
    def position(self) -> int:
        """The id just short of the next one to test. A scan that starts beyond it goes on from here."""
        if self._newest_first:
            return (self._candidates[0][0] if self._candidates else self._high) + 1
        return (self._candidates[0][0] if self._candidates else self._low) - 1

    def step(self, limit: int = READ_JOBS) -> Procedure[list[JobRow]]:
        """The next matches, in order. There may be none although the scan has not finished."""
        if not self._candidates:
            yield self._open_window()
        ids: list[int] = []
        room = _READ_BYTES
        while self._candidates and len(ids) < limit and (not ids or self._candidates[0][1] <= room):
            job_id, size = self._candidates.popleft()
            ids.append(job_id)
            room -= size
        rows = (yield self._ports.search.read(ids)) if ids else []
        return [row for row in (reversed(rows) if self._newest_first else rows) if matches(self.wanted, row)]

    def _open_window(self) -> Op[None]:
        if self._indexes is None:
            self._indexes = yield from self._choose_indexes()
        state = self.wanted.state
        if self._indexes == [None] and state is not None and state is not JobState.DONE:
            yield from self._open_ids(state)
        else:
            yield from self._open_range(self._indexes)

    def _open_ids(self, state: JobState) -> Op[None]:
        search, size, newest_first = self._ports.search, min(self._window.jobs, _MOST_IDS), self._newest_first
        ids = yield from search.ids_in_state(
            state, self.wanted.queue, self._low, self._high, size, newest_first=newest_first
        )
        began = time.monotonic()  # a smaller window would not have found its ids sooner
        self._candidates.extend(sorted((yield from search.candidates_among(ids, self.wanted)), reverse=newest_first))
        self._window.record(len(ids), time.monotonic() - began)
        self.looked_at += len(ids)
        last = ids[-1] if len(ids) == size else self._low if newest_first else self._high
        self._low, self._high = (self._low, last - 1) if newest_first else (last + 1, self._high)

    def _open_range(self, indexes: list[Index | None]) -> Op[None]:
        search, began = self._ports.search, time.monotonic()
        low, high, newest_first = self._low, self._high, self._newest_first
        share = max(1, self._window.jobs // max(1, len(indexes)))
        spans = {}
        for index in indexes:
            if span := (yield from search.span(index, self._low, self._high, share, newest_first=newest_first)):
                spans[index] = span
                # The window ends where the first index has given its share.
                if span.jobs == share:
                    low, high = (max(low, span.low), high) if newest_first else (low, min(high, span.high))
        candidates, looked_at = [], 0
        for index, span in spans.items():
            fits = low <= span.low and span.high <= high
            part = span if fits else (yield from search.span(index, low, high, share, newest_first=newest_first))
            if part is not None:
                looked_at += part.jobs
                candidates += yield from search.candidates(index, part.low, part.high, self.wanted)
        self._indexes = list(spans)
        self._low, self._high = (self._low, low - 1) if newest_first else (high + 1, self._high)
        self._candidates.extend(sorted(candidates, reverse=newest_first))
        self._window.record(share * len(spans), time.monotonic() - began)
        self.looked_at += looked_at

    def _choose_indexes(self) -> Op[list[Index | None]]:
        queue, state = self.wanted.queue, self.wanted.state
        if state is None or state is JobState.PENDING:
            return [None]
        queues = [queue] if queue is not None else (yield from self._ports.admin.queue_names())
        indexes: list[Index | None] = []
        for index in (Index(name, state) for name in queues):
            if (yield from self._ports.search.span(index, self._low, self._high, 1, newest_first=self._newest_first)):
                indexes.append(index)
            if len(indexes) > _MOST_INDEXES:
                return [None]
        return indexes
