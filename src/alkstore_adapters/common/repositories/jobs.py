"""The queue's ports, over either engine's catalog."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from alkstore_adapters.common.catalog import Catalog, Query, Statement
from alkstore_adapters.common.port import SqlPort, chunks, column, to_json
from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot, claim_order
from alkstore_domain.jobs.job import ClaimKey, JobRow, JobState
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import LEASE_EXPIRED_ERROR, DeleteJob, ExtendLease, Transition
from alkstore_domain.limits.concurrency import Candidate, Partition
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.ports.runner import ATOMIC, Op, Rows
from alkstore_domain.units import Micros

_PREVIEWED = {"payload": "substr(payload, 1, 300)", "result": "NULL"}
JOB_FRAGMENTS = {
    "job_assignments": ", ".join(
        f"{name} = :{name}" for name in JobRow._fields if name not in ("id", "payload", "result")
    ),
    "job_columns": ", ".join(JobRow._fields),
    # For chores, which decide on a thousand jobs at a time and have no use for their payloads.
    "job_columns_unloaded": ", ".join({"payload": "''", "result": "NULL"}.get(name, name) for name in JobRow._fields),
    "job_columns_previewed": ", ".join(_PREVIEWED.get(name, name) for name in JobRow._fields),
}

_job_row: Callable[[Sequence[Any]], JobRow] = partial(tuple.__new__, JobRow)


def job_rows(rows: Rows) -> list[JobRow]:
    return list(map(_job_row, rows))


def jobs_from_json(rows: Rows) -> list[JobRow]:
    return [_job_row(json.loads(row[0])) for row in rows]


def to_control(
    paused: int | None, limit: int | None, per: Micros, burst: int, paid_at: Micros, remainder: int
) -> QueueControl:
    if paused is None:
        return UNRESTRICTED
    return QueueControl(
        bool(paused), None if limit is None else RateLimit(limit, per, burst), RateState(paid_at, remainder)
    )


class SqlJobInserts(SqlPort):
    # A handle gives the same options again and again.
    _last: tuple[tuple[Any, ...], Query, dict[str, Any]] | None = None

    def insert(self, jobs: Sequence[NewJob]) -> Op[list[int]]:
        if len(jobs) == 1:
            job = jobs[0]
            if (last := self._last) is None or last[0] != job[:-1]:
                params = new_job_params(job)
                nulls = frozenset(name for name, value in params.items() if value is None)
                last = self._last = job[:-1], self._sql["insert_job/inline"].with_nulls(nulls), params
            ((job_id,),) = yield Statement(last[1], {**last[2], "payload": job.payload})
            return [job_id]
        statements = []
        for _, alike in groupby(jobs, itemgetter(slice(-1))):
            group = list(alike)
            for part in chunks([job.payload for job in group]):
                statements.append((part, new_job_params(group[0])))
        if len(statements) > 1:
            yield ATOMIC
        ids: list[int] = []
        for part, params in statements:
            ids += column((yield self._sql["insert_jobs/hoisted"](payloads=self._pack(part), **params)))
        return sorted(ids)  # given out in order, but RETURNING promises none

    def insert_unless_duplicate(self, job: NewJob) -> Op[int | None]:
        rows = yield self._sql["insert_unless_twin/inline"](**new_job_params(job))
        return int(rows[0][0]) if rows else None

    def find_duplicate(self, queue: str, key: str) -> Op[JobRow | None]:
        return next(iter(jobs_from_json((yield self._sql["find_twin"](queue=queue, key=key)))), None)

    def lock_pending_duplicate(self, queue: str, key: str, *, shared: bool) -> Op[JobRow | None]:
        rows = yield self._sql[f"lock_pending_twin/{'share' if shared else 'update'}"](queue=queue, key=key)
        return next(iter(jobs_from_json(rows)), None)


def new_job_params(job: NewJob) -> dict[str, Any]:
    params = job._asdict()
    due = params.pop("due")
    return params | {"due_in": due.micros if due.from_now else None, "due_at": None if due.from_now else due.micros}


class SqlJobClaims(SqlPort):
    def snapshot(self, queue: str) -> Op[QueueSnapshot]:
        (row,) = yield self._sql["outlook"](queue=queue)
        return QueueSnapshot._make((*row[:7], to_control(*row[7:])))

    def claim_fast(self, request: ClaimRequest) -> Op[list[JobRow]]:
        rows = yield self._sql["take_one_unhindered" if request.n == 1 else "take_unhindered"](
            queue=request.queue,
            n=request.n,
            unless_error=LEASE_EXPIRED_ERROR if request.skip_rescued else None,
            worker_id=request.worker_id,
            token=request.token,
        )
        return _in_claim_order(rows)

    def lock_ready(
        self, request: ClaimRequest, n: int, now: Micros, excluded: Collection[Partition]
    ) -> Op[list[Candidate]]:
        lanes = to_json([f"{lane.limit}/{lane.key}" for lane in excluded])
        rows = yield self._sql["lock_ready"](
            queue=request.queue,
            n=n,
            unless_error=LEASE_EXPIRED_ERROR if request.skip_rescued else None,
            at=now,
            keys=lanes,
        )
        return list(map(Candidate._make, rows))

    def claim(self, request: ClaimRequest, ids: Sequence[int], now: Micros) -> Op[list[JobRow]]:
        rows = yield self._sql["take"](ids=to_json(ids), at=now, worker_id=request.worker_id, token=request.token)
        return _in_claim_order(rows)

    def claimed_by(self, request: ClaimRequest) -> Op[list[JobRow]]:
        return job_rows((yield self._sql["held_under"](queue=request.queue, token=request.token)))


def _in_claim_order(rows: Rows) -> list[JobRow]:
    jobs = job_rows(rows)
    if len(jobs) > 1:
        jobs.sort(key=claim_order)
    return jobs


class SqlJobCompletions(SqlPort):
    """One claim at a time. Each engine adds its own way to write a batch."""

    def complete(self, transition: Transition) -> Op[bool]:
        job = transition.job
        if isinstance(transition, DeleteJob):
            return bool((yield self._sql["delete_held"](id=job.id, token=job.token)))
        changed = yield self._sql["move_held"](
            id=job.id,
            token=job.token,
            phase=transition.phase,
            attempts=transition.attempts,
            delay=transition.delay,
            error=transition.error,
            result=transition.result,
            keep_for=transition.keep_for,
        )
        return bool(changed)

    def extend(self, extension: ExtendLease) -> Op[bool]:
        job = extension.job
        return bool((yield self._sql["extend_held"](id=job.id, token=job.token, lease=extension.lease)))

    def still_held(self, claims: set[ClaimKey]) -> Op[set[ClaimKey]]:
        return claims.intersection((yield self._sql["holds"](ids=to_json([job_id for job_id, _ in claims]))))


def read_clock(sql: Catalog) -> Op[Micros]:
    ((now,),) = yield sql["read_clock"]()
    return int(now)


class SqlJobMaintenance(SqlPort):
    def overdue_queues(self) -> Op[list[str]]:
        return column((yield self._sql["overdue_queues"]()))

    def lock_lapsed(self, queue: str, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql["lock_lapsed"](queue=queue, n=limit)))

    def lock_expired(self, queue: str, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql["lock_expired"](queue=queue, n=limit)))

    def promote(self, queue: str, limit: int) -> Op[int]:
        yield ATOMIC
        due = column((yield self._sql["lock_due"](queue=queue, n=limit)))
        if due:
            yield self._sql["make_ready"](ids=to_json(due))
        return len(due)

    def prune(self, limit: int) -> Op[int]:
        ((any_due,),) = yield self._sql["any_past_retention"]()
        if not any_due:  # an idle worker's upkeep should take no lock
            return 0
        yield ATOMIC
        due = column((yield self._sql["lock_past_retention"](n=limit)))
        return int((yield self._sql["delete_jobs"](ids=to_json(due))))


class SqlJobs(SqlPort):
    def get(self, queue: str, job_id: int) -> Op[JobRow | None]:
        rows = yield self._sql["get_job"](queue=queue, id=job_id)
        return next(iter(jobs_from_json(rows)), None)

    def page(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql[f"page/{state or 'any'}"](queue=queue, after=after, n=limit)))

    def last_id(self) -> Op[int]:
        ((last,),) = yield self._sql["last_job_id"]()
        return int(last)

    def ids(self, queue: str, state: JobState, after: int, limit: int) -> Op[list[int]]:
        return column((yield self._sql[f"page_of_ids/{state}"](queue=queue, after=after, n=limit)))

    def lock(self, queue: str, ids: Sequence[int]) -> Op[list[JobRow]]:
        return jobs_from_json((yield self._sql["lock_jobs"](queue=queue, ids=to_json(ids))))

    def update(self, job: JobRow) -> Op[None]:
        yield self._sql["update_job"](**job._asdict(), delete_at=job.delete_at)

    def delete(self, ids: Sequence[int]) -> Op[None]:
        yield self._sql["delete_jobs"](ids=to_json(ids))
