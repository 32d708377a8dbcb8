"""The claims of a store that is opened with `exact_order=False`. `alkstore_domain.jobs.cursor` has the policy."""

import time

from alkstore_adapters.common.queries import Params, Queries
from alkstore_adapters.common.repositories.jobs import claim_params, in_claim_order, to_snapshot
from alkstore_adapters.postgres.arrays import to_array
from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot
from alkstore_domain.jobs.cursor import (
    MAX_PRIORITIES,
    Cursor,
    Position,
    SnapshotWatch,
    after_claim,
    after_scan,
    suits_cursor,
)
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.ports.jobs import JobClaims
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class CursorClaims:
    """A store's threads share it with no lock. A lost update leaves an older cursor, which is scanned again sooner."""

    def __init__(self, sql: Queries, exact: JobClaims) -> None:
        self._sql = sql
        self._exact = exact
        self.lock_ready, self.claim, self.claimed_by = exact.lock_ready, exact.claim, exact.claimed_by
        self.snapshots, self.occupied_queues = exact.snapshots, exact.occupied_queues
        self._local = sql.clock or _monotonic
        self._watch = SnapshotWatch()
        self._claims_since_check = 0
        self._cursors: dict[str, Cursor] = {}

    def snapshot(self, queue: str) -> Op[QueueSnapshot]:
        if not (yield from self._has_old_snapshot()):
            return (yield from self._exact.snapshot(queue))
        if (cursor := self._fresh_cursor(queue)) is not None:
            if not cursor.is_usable:
                return (yield from self._exact.snapshot(queue))
            snapshot = to_snapshot((yield self._sql["snapshot_from_cursor"](queue=queue, **_bounds(cursor))))
            if snapshot.wait() == 0 and suits_cursor(snapshot):
                return snapshot
        return (yield from self._scan(queue))[0]

    def claim_fast(self, request: ClaimRequest) -> Op[list[JobRow]]:
        queue, cursor = request.queue, None
        if (yield from self._has_old_snapshot()):
            cursor = self._fresh_cursor(queue) or (yield from self._scan(queue))[1]
        if cursor is None or not cursor.is_usable:
            jobs = yield from self._exact.claim_fast(request)
            self._claims_since_check += bool(jobs)
            return jobs
        jobs = in_claim_order((yield self._sql["claim_from_cursor"](**claim_params(request), **_bounds(cursor))))
        # Another thread may have scanned meanwhile, and this claim must not move the cursor past what that found.
        if jobs and (current := self._cursors.get(queue)) is not None and current.scanned_at == cursor.scanned_at:
            self._cursors[queue] = after_claim(current, jobs, skipped_rescued=request.skip_rescued)
        return jobs

    def _has_old_snapshot(self) -> Op[bool]:
        if (watch := self._watch).is_due(self._claims_since_check, local := self._local()):
            self._watch, self._claims_since_check = watch._replace(checked_at=local), 0  # so only one thread asks
            ((mark, is_held),) = yield self._sql["check_old_snapshot"](mark=watch.mark)
            self._watch = SnapshotWatch(is_held, local, mark)
            if not is_held:
                self._cursors.clear()
        return self._watch.is_held

    def _fresh_cursor(self, queue: str) -> Cursor | None:
        cursor = self._cursors.get(queue)
        return None if cursor is None or cursor.needs_scan(self._local()) else cursor

    def _scan(self, queue: str) -> Op[tuple[QueueSnapshot, Cursor]]:
        snapshot, firsts = (yield from self._exact.snapshot(queue)), {}
        if snapshot.has_ready and suits_cursor(snapshot):
            rows = yield self._sql["first_ready_by_priority"](queue=queue, n=MAX_PRIORITIES)
            firsts = {priority: Position(run_at, job_id) for priority, run_at, job_id in rows}
        self._cursors[queue] = cursor = after_scan(self._cursors.get(queue), snapshot, firsts, self._local())
        return snapshot, cursor


def _monotonic() -> Micros:
    return time.monotonic_ns() // 1000


def _bounds(cursor: Cursor) -> Params:
    return {
        "priorities": to_array(list(cursor.positions)),
        "run_ats": to_array([position.run_at for position in cursor.positions.values()]),
        "ids": to_array([position.id for position in cursor.positions.values()]),
        "unbounded_below": cursor.unbounded_below,
        "due_from": cursor.due_from,
    }
