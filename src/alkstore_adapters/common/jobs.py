"""The queue's ports, over either engine's catalog."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from alkstore_adapters.common.catalog import Query, Statement
from alkstore_adapters.common.port import SqlPort, chunks, column, to_json
from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot, claim_order
from alkstore_domain.jobs.job import ClaimKey, JobRow, JobState, QueueStats
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease, Revive, Transition
from alkstore_domain.limits.concurrency import Candidate, Partition
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.ports.runner import ATOMIC, Op, Rows
from alkstore_domain.units import SECOND, Micros

_PREVIEWED = {"payload": "substr(payload, 1, 300)", "result": "NULL"}
JOB_FRAGMENTS = {
    "job_columns": ", ".join(JobRow._fields),
    # For chores, which decide on a thousand jobs at a time and have no use for their payloads.
    "job_columns_unloaded": ", ".join("''" if name == "payload" else name for name in JobRow._fields),
    "job_columns_previewed": ", ".join(_PREVIEWED.get(name, name) for name in JobRow._fields),
}

_job_row: Callable[[Sequence[Any]], JobRow] = partial(tuple.__new__, JobRow)


def job_rows(rows: Rows) -> list[JobRow]:
    return list(map(_job_row, rows))


def jobs_from_json(rows: Rows) -> list[JobRow]:
    return [_job_row(json.loads(row[0])) for row in rows]


def to_gate(
    paused: int | None, limit: int | None, per: Micros, burst: int, paid_at: Micros, remainder: int
) -> QueueControl:
    if paused is None:
        return UNRESTRICTED
    return QueueControl(
        bool(paused), None if limit is None else RateLimit(limit, per, burst), RateState(paid_at, remainder)
    )


class SqlIntake(SqlPort):
    # A handle gives the same draft again and again.
    _last: tuple[NewJob, Query, dict[str, Any]] | None = None

    def insert(self, draft: NewJob, payloads: Sequence[str]) -> Op[list[int]]:
        if (last := self._last) is None or last[0] is not draft:
            params = draft_params(draft)
            nulls = frozenset(name for name, value in params.items() if value is None)
            last = self._last = draft, self._sql["insert_job/inline"].with_nulls(nulls), params
        _, insert_job, params = last
        if len(payloads) == 1:
            ((job_id,),) = yield Statement(insert_job, {**params, "payload": payloads[0]})
            return [job_id]
        parts = list(chunks(payloads))
        if len(parts) > 1:
            yield ATOMIC
        ids: list[int] = []
        for part in parts:
            ids += column((yield self._sql["insert_jobs/hoisted"](payloads=self._pack(part), **params)))
        return sorted(ids)  # given out in order, but RETURNING promises none


def draft_params(draft: NewJob) -> dict[str, Any]:
    stamps, due = draft.stamps, draft.due
    return {
        "queue": draft.queue,
        "due_in": due.micros if due.from_now else None,
        "due_at": None if due.from_now else due.micros,
        "priority": draft.priority,
        "expires_in": draft.expires_in,
        "max_attempts": stamps.max_attempts,
        "visibility_timeout": stamps.visibility_timeout,
        "backoff_base": stamps.backoff_base,
        "dead_retention": stamps.dead_retention,
        "done_retention": stamps.done_retention,
        "unique_key": draft.unique_key,
        "concurrency_key": draft.concurrency_key,
        "concurrency_limit": draft.concurrency_limit,
        "scheduled_for": draft.scheduled_for,
    }


class SqlClaims(SqlPort):
    def outlook(self, queue: str) -> Op[QueueSnapshot]:
        (row,) = yield self._sql["outlook"](queue=queue)
        return QueueSnapshot._make((*row[:7], to_gate(*row[7:])))

    def take_unhindered(self, plan: ClaimRequest) -> Op[list[JobRow]]:
        rows = yield self._sql["take_one_unhindered" if plan.n == 1 else "take_unhindered"](
            queue=plan.queue, n=plan.n, unless_error=plan.unless_error, worker_id=plan.worker_id, token=plan.token
        )
        return _in_claim_order(rows)

    def lock_ready(self, plan: ClaimRequest, n: int, now: Micros, closed: Collection[Partition]) -> Op[list[Candidate]]:
        lanes = to_json([f"{lane.limit}/{lane.key}" for lane in closed])
        rows = yield self._sql["lock_ready"](queue=plan.queue, n=n, unless_error=plan.unless_error, at=now, keys=lanes)
        return list(map(Candidate._make, rows))

    def take(self, plan: ClaimRequest, ids: Sequence[int], now: Micros) -> Op[list[JobRow]]:
        rows = yield self._sql["take"](ids=to_json(ids), at=now, worker_id=plan.worker_id, token=plan.token)
        return _in_claim_order(rows)

    def held_under(self, plan: ClaimRequest) -> Op[list[JobRow]]:
        return job_rows((yield self._sql["held_under"](queue=plan.queue, token=plan.token)))


def _in_claim_order(rows: Rows) -> list[JobRow]:
    jobs = job_rows(rows)
    if len(jobs) > 1:
        jobs.sort(key=claim_order)
    return jobs


class SqlSettlement(SqlPort):
    """One claim at a time. Each engine adds its own way to write a batch."""

    def settle(self, outcome: Transition) -> Op[bool]:
        job = outcome.job
        if isinstance(outcome, DeleteJob):
            return bool((yield self._sql["delete_held"](id=job.id, token=job.token)))
        changed = yield self._sql["move_held"](
            id=job.id,
            token=job.token,
            phase=outcome.phase,
            attempts=outcome.attempts,
            delay=outcome.delay,
            error=outcome.error,
            result=outcome.result,
            keep_for=outcome.keep_for,
        )
        return bool(changed)

    def extend(self, extension: ExtendLease) -> Op[bool]:
        job = extension.job
        return bool((yield self._sql["extend_held"](id=job.id, token=job.token, lease=extension.lease)))

    def still_held(self, holds: set[ClaimKey]) -> Op[set[ClaimKey]]:
        return holds.intersection((yield self._sql["holds"](ids=to_json([job_id for job_id, _ in holds]))))


class SqlUpkeep(SqlPort):
    def now(self) -> Op[Micros]:
        ((now,),) = yield self._sql["read_clock"]()
        return int(now)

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


class SqlInspection(SqlPort):
    def get(self, queue: str, job_id: int) -> Op[JobRow | None]:
        rows = yield self._sql["get_job"](queue=queue, id=job_id)
        return next(iter(jobs_from_json(rows)), None)

    def page(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]:
        return job_rows((yield self._sql[f"page/{state or 'any'}"](queue=queue, after=after, n=limit)))

    def stats(self, queue: str) -> Op[QueueStats]:
        rows = yield self._sql["stats"](queue=queue)
        counts = dict.fromkeys(("ready", "scheduled", "processing", "done", "dead"), 0)
        for heading, count, _ in rows:
            counts[heading] += count
        ages = [age / SECOND for _, _, age in rows if age is not None]
        gates = yield self._sql["read_gate"](queue=queue)
        gate = to_gate(*gates[0]) if gates else UNRESTRICTED
        return QueueStats(
            queue, **counts, oldest_ready_age_s=max(ages, default=None), paused=gate.paused, throttle=gate.throttle()
        )

    def queue_names(self) -> Op[list[str]]:
        names = set(column((yield self._sql["gated_queues"]())))
        for index in ("ready", "scheduled", "keyed", "processing", "done", "dead"):
            names.update(column((yield self._sql[f"queue_names/{index}"]())))
        return sorted(names)


class SqlAdministration(SqlPort):
    def cancel(self, queue: str, job_id: int) -> Op[list[JobRow]]:
        return jobs_from_json((yield self._sql["cancel"](queue=queue, id=job_id)))

    def revive(self, revival: Revive) -> Op[bool]:
        return bool((yield self._sql["revive"](queue=revival.queue, id=revival.id, attempts=revival.attempts)))

    def last_id(self) -> Op[int]:
        ((last,),) = yield self._sql["last_job_id"]()
        return int(last)

    def ids(self, queue: str, state: JobState, after: int, limit: int) -> Op[list[int]]:
        return column((yield self._sql[f"page_of_ids/{state}"](queue=queue, after=after, n=limit)))

    def purge(self, state: JobState, ids: Sequence[int]) -> Op[list[JobRow]]:
        return jobs_from_json((yield self._sql[f"purge/{state}"](ids=to_json(ids))))

    def wipe(self) -> Op[None]:
        yield ATOMIC
        for table in self._sql.dialect.tables:
            yield self._sql[f"wipe/{table}"]()
