"""Inserting, claiming, completing and editing jobs."""

import json
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from attrs import field, frozen

from alkstore_adapters.common.columns import KNOWN_FIELDS, OPTIONAL_FIELDS, RARE_FIELDS, REQUIRED_FIELDS, USUAL_FIELDS
from alkstore_adapters.common.queries import Params, Queries, Query, Statement
from alkstore_adapters.common.repositories.base import Repository, chunks, column, to_json
from alkstore_adapters.common.repositories.limits import to_control
from alkstore_adapters.common.repositories.search import SqlJobSearch
from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot, claim_order
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import ClaimKey, JobRow, JobState, pending_phase
from alkstore_domain.jobs.options import QUEUE_DEFAULTS, Alike, NewJob
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease, SetState, Transition
from alkstore_domain.limits.concurrency import Candidate, Partition
from alkstore_domain.ports.jobs import BatchResult, JobClaims, JobCompletions, Unexamined
from alkstore_domain.ports.runner import ATOMIC, Op, Rows
from alkstore_domain.units import Micros
from alkstore_domain.validation import INT32_MAX, INT64_MAX

_job_row: Callable[[Sequence[Any]], JobRow] = partial(tuple.__new__, JobRow)
# These put a fast claim's columns in the order of `JobRow`.
_CLAIMED = [*KNOWN_FIELDS, *USUAL_FIELDS, *RARE_FIELDS]
_from_usual = itemgetter(*(-1 if name in RARE_FIELDS else _CLAIMED.index(name) for name in JobRow._fields))
_from_all = itemgetter(*map(_CLAIMED.index, JobRow._fields))
_optional_part = attrgetter("due", *OPTIONAL_FIELDS)
_LOWEST = -INT32_MAX - 1
_PLAIN = _optional_part(QUEUE_DEFAULTS)


def _job_rows(rows: Rows) -> list[JobRow]:
    return list(map(_job_row, rows))


def _job_from_json(rows: Rows) -> JobRow | None:
    return _job_row(json.loads(rows[0][0])) if rows else None


def read_clock(sql: Queries) -> Op[Micros]:
    ((now,),) = yield sql["read_clock"]()
    return int(now)


@frozen
class SqlJobInserts(Repository):
    # A handle passes the same template object at each enqueue, so the last one's statement and parameters are cached.
    _last: list[tuple[NewJob, Query, Params]] = field(factory=list, init=False)

    def insert(self, jobs: Alike) -> Op[list[int]]:
        if len(jobs.payloads) == 1:
            query, params = self._prepare(jobs.template)
            ((job_id,),) = yield Statement(query, {**params, "payload": jobs.payloads[0]})
            return [job_id]
        parts = list(chunks(jobs.payloads))
        if len(parts) > 1:
            yield ATOMIC
        ids = []
        for payloads in parts:
            ids += yield from self._insert_alike(_insert_params(jobs.template), payloads)
        return ids

    def _prepare(self, job: NewJob) -> tuple[Query, Params]:
        for last, query, params in self._last:
            if last is job:
                return query, params
        # Drivers are slow to bind NULLs, so a job that is due now and has no optional field gets its own statement.
        if _optional_part(job) == _PLAIN:
            query, params = self._sql["insert_plain_job"], {name: getattr(job, name) for name in REQUIRED_FIELDS}
        else:
            query, params = self._sql["insert_job"], _insert_params(job)
        self._last[:] = [(job, query, params)]
        return query, params

    @abstractmethod
    def _insert_alike(self, params: Params, payloads: Sequence[str]) -> Op[list[int]]:
        """Insert jobs that differ only in their payloads."""

    def insert_unless_duplicate(self, job: NewJob) -> Op[int | None]:
        rows = yield Statement(self._sql["insert_job"], _insert_params(job))
        return int(rows[0][0]) if rows else None

    def find_duplicate(self, queue: str, key: str) -> Op[JobRow | None]:
        return _job_from_json((yield self._sql["find_duplicate"](queue=queue, key=key)))

    def lock_pending_duplicate(self, queue: str, key: str, *, shared: bool) -> Op[JobRow | None]:
        query = self._sql["share_pending_duplicate"] if shared else self._sql["lock_pending_duplicate"]
        return _job_from_json((yield query(queue=queue, key=key)))


def _insert_params(job: NewJob) -> Params:
    """The SQL computes `now * from_now + due`, which serves both an offset from now and an instant."""
    phases = {"phase_if_due": pending_phase(job, is_due=True), "phase_if_later": pending_phase(job, is_due=False)}
    return job._asdict() | phases | {"due": job.due.micros, "from_now": int(job.due.from_now)}


@frozen
class SqlJobClaims(Repository):
    _claim_one: Query

    def snapshot(self, queue: str) -> Op[QueueSnapshot]:
        return to_snapshot((yield self._sql["queue_snapshot"](queue=queue)))

    def snapshots(self, queues: Sequence[str]) -> Op[dict[str, QueueSnapshot]]:
        rows = yield self._sql["queue_snapshots"](queues=to_json(queues))
        return {
            queue: QueueSnapshot(
                now, ready is not None, run_at, deadline, expiry, recheck, False, fair, to_control([gate])
            )
            for queue, now, ready, run_at, deadline, expiry, recheck, fair, *gate in rows
        }

    def occupied_queues(self, limit: int) -> Op[list[str]]:
        return column((yield self._sql["occupied_queues"](n=limit)))

    def claim_fast(self, request: ClaimRequest) -> Op[list[JobRow]]:
        query = self._claim_one if request.n == 1 else self._sql["claim_fast"]
        return fast_claimed((yield Statement(query, claim_params(request))), request)

    def lock_ready(
        self, request: ClaimRequest, n: int, now: Micros, excluded: Collection[Partition]
    ) -> Op[list[Candidate]]:
        rows = yield self._sql["lock_ready"](
            **lock_ready_params(request, now, excluded) | {"n": n, "priority": _LOWEST}
        )
        return [Candidate(*row) for row in rows]

    def claim(self, request: ClaimRequest, ids: Sequence[int], now: Micros) -> Op[list[JobRow]]:
        return in_claim_order((yield self._sql["claim_locked"](ids=to_json(ids), at=now, **claim_params(request))))

    def claimed_by(self, request: ClaimRequest) -> Op[list[JobRow]]:
        return _job_rows((yield self._sql["claimed_under_token"](queue=request.queue, token=request.token)))


def to_snapshot(rows: Rows) -> QueueSnapshot:
    (row,) = rows
    control_at = QueueSnapshot._fields.index("control")
    return QueueSnapshot._make((*row[:control_at], to_control([row[control_at:]])))


def claim_params(request: ClaimRequest) -> Params:
    queue, n, worker_id, token, skip_rescued = request
    unless = Reason.LEASE_EXPIRED.value if skip_rescued else None
    return {"queue": queue, "n": n, "worker_id": worker_id, "token": token, "unless_reason": unless}


def lock_ready_params(request: ClaimRequest, now: Micros, excluded: Collection[Partition]) -> Params:
    return claim_params(request) | {"at": now, "excluded": to_json([partition._asdict() for partition in excluded])}


def fast_claimed(rows: Rows, request: ClaimRequest) -> list[JobRow]:
    """The rows have the usual columns, and then the rare ones as a JSON array, or NULL if none is set."""
    known = (request.queue, "processing", request.token)
    return in_claim_order(
        _from_usual(known + row) if row[-1] is None else _from_all((*known, *row[:-1], *json.loads(row[-1])))
        for row in rows
    )


def in_claim_order(rows: Iterable[Sequence[Any]]) -> list[JobRow]:
    """RETURNING promises no order."""
    jobs = list(map(_job_row, rows))
    return sorted(jobs, key=claim_order) if len(jobs) > 1 else jobs


class SqlJobCompletions(Repository):
    def complete(self, transition: Transition) -> Op[bool]:
        job = transition.job
        if isinstance(transition, DeleteJob):
            return bool((yield self._sql["delete_claimed"](id=job.id, token=job.token)))
        if is_plain_ack(transition):
            return bool((yield self._sql["set_done"](id=job.id, token=job.token, result=transition.result)))
        return bool((yield self._sql["set_state"](id=job.id, token=job.token, **set_state_params(transition))))

    def extend(self, extension: ExtendLease) -> Op[bool]:
        job = extension.job
        return bool((yield self._sql["set_lease"](id=job.id, token=job.token, lease=extension.lease)))

    def still_held(self, claims: set[ClaimKey]) -> Op[set[ClaimKey]]:
        return claims.intersection((yield self._sql["current_tokens"](ids=to_json([job_id for job_id, _ in claims]))))

    def _usual_batch(self, transitions: Sequence[Transition]) -> Statement | None:
        """One short statement for jobs that were claimed together, and all deleted or all done with no result."""
        token = transitions[0].job.token
        if ids := [each.job.id for each in transitions if type(each) is DeleteJob and each.job.token == token]:
            query = self._sql["delete_claimed_batch"]
        else:
            query = self._sql["set_done_batch"]
            ids = [
                each.job.id
                for each in transitions
                if is_plain_ack(each) and not each.result and each.job.token == token
            ]
        return query(ids=to_json(ids), token=token) if len(ids) == len(transitions) else None


def ack_then_claim(
    completions: JobCompletions, claims: JobClaims, acks: Sequence[Transition], request: ClaimRequest
) -> Op[tuple[BatchResult, list[JobRow]]]:
    yield ATOMIC
    return (yield from completions.complete_skip_locked(acks)), (yield from claims.claim_fast(request))


def is_plain_ack(transition: Transition) -> bool:
    """Drivers are slow to bind the many NULLs of `set_state`, so most acks have statements of their own."""
    return type(transition) is SetState and transition.phase == "done" and transition.job.progress is None


def set_state_params(change: SetState) -> Params:
    return {
        "phase": change.phase,
        "attempts": change.attempts,
        "delay": change.delay,
        "error": change.error,
        "reason": change.job_reason,
        "error_type": change.job_error_type,
        "history": change.history,
        "waiting_for": None if change.wait is None else change.wait.stored(),
        "progress": change.job.progress,
        "result": change.result,
        "keep_for": change.keep_for,
        "ends": int(change.ends),  # sqlite3 is slow to bind a bool
    }


class SqlJobMaintenance(Repository):
    def overdue_queues(self) -> Op[list[str]]:
        return column((yield self._sql["overdue_queues"]()))

    def lock_lapsed(self, queue: str, limit: int) -> Op[list[JobRow]]:
        return _job_rows((yield self._sql["lock_lapsed"](queue=queue, n=limit)))

    def lock_expired(self, queue: str, limit: int) -> Op[list[JobRow]]:
        return _job_rows((yield self._sql["lock_expired"](queue=queue, n=limit)))

    def promote(self, queue: str, limit: int) -> Op[list[int]]:
        yield ATOMIC
        due = yield self._sql["lock_due"](queue=queue, n=limit)
        if plain := [job_id for job_id, is_waiting in due if not is_waiting]:
            yield self._sql["make_ready"](ids=to_json(plain))
        return [job_id for job_id, is_waiting in due if is_waiting]

    def prune(self, limit: int) -> Op[list[int]]:
        ((any_due,),) = yield self._sql["any_past_retention"]()
        if not any_due:  # an idle worker's maintenance takes no write lock
            return []
        yield ATOMIC
        due = column((yield self._sql["lock_past_retention"](n=limit)))
        yield self._sql["delete_jobs"](ids=to_json(due))
        return due

    def unexamined(self, limit: int, max_bytes: int) -> Op[Unexamined | None]:
        rows = yield self._sql["next_to_examine"](skip=10 * limit, n=limit, bytes=max_bytes)
        if not rows:
            return None
        through, _, is_newest = max(rows)
        payloads = {job_id: payload for job_id, payload, _ in rows if payload is not None}
        return Unexamined(payloads, through, is_last=bool(is_newest))

    def record_examined(self, tasks: Mapping[int, str | None], through: int) -> Op[None]:
        yield ATOMIC
        by_task: dict[str | None, list[int]] = {}
        for job_id, task in tasks.items():
            by_task.setdefault(task, []).append(job_id)
        for task, ids in by_task.items():
            locked = column((yield self._sql["lock_unexamined"](ids=to_json(ids))))
            yield self._sql["set_task"](ids=to_json(locked), task=task)
        yield self._sql["set_examined_through"](id=through)


def read_page(
    sql: Queries, queue: str, state: JobState | None, after: int, limit: int, cut: int | None = None
) -> Op[list[JobRow]]:
    """With `cut`, the jobs have no results, and only that many characters of their payloads."""
    if state is JobState.PENDING:
        return (yield from _read_pending(sql, queue, after, limit, cut))
    by_state = {
        None: sql["page_of_all"],
        JobState.PROCESSING: sql["page_of_processing"],
        JobState.DONE: sql["page_of_done"],
        JobState.DEAD: sql["page_of_dead"],
    }
    return _job_rows((yield by_state[state](queue=queue, after=after, n=limit, cut=cut)))


def _read_pending(sql: Queries, queue: str, after: int, limit: int, cut: int | None) -> Op[list[JobRow]]:
    """A job that is claimed between the two reads is replaced, since callers take a short page for the last."""
    jobs: list[JobRow] = []
    while (lacking := limit - len(jobs)) and after < INT64_MAX:
        ids = yield from SqlJobSearch(sql).ids_in_state(JobState.PENDING, queue, after + 1, INT64_MAX, lacking)
        if ids:
            jobs += _job_rows((yield sql["page_of_pending"](ids=to_json(ids), cut=cut)))
        after = ids[-1] if len(ids) == lacking else INT64_MAX
    return jobs


class SqlJobs(Repository):
    def get(self, queue: str, job_id: int) -> Op[JobRow | None]:
        return _job_from_json((yield self._sql["get_job"](queue=queue, id=job_id)))

    def page(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]:
        return read_page(self._sql, queue, state, after, limit)

    def ids(self, queue: str, state: JobState, after: int, limit: int) -> Op[list[int]]:
        return [job.id for job in (yield from read_page(self._sql, queue, state, after, limit, cut=0))]

    def last_id(self) -> Op[int]:
        ((last,),) = yield self._sql["last_job_id"]()
        return int(last)

    def lock(self, queue: str, ids: Sequence[int]) -> Op[list[JobRow]]:
        rows = yield self._sql["lock_jobs"](queue=queue, ids=to_json(ids))
        return [_job_row(json.loads(job)) for (job,) in rows]

    def lock_skip_locked(self, ids: Sequence[int]) -> Op[list[JobRow]]:
        return _job_rows((yield self._sql["lock_jobs_skip_locked"](ids=to_json(ids))))

    def update(self, job: JobRow) -> Op[None]:
        yield self._sql["update_job"](**job._asdict(), delete_at=job.delete_at)

    def delete(self, ids: Sequence[int]) -> Op[None]:
        yield self._sql["delete_jobs"](ids=to_json(ids))
