"""What the domain's commands do to the model: the counterpart of the adapters' SQL."""

from collections.abc import Callable, Sequence
from typing import Any

from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import NO_TOKEN, JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import DeleteJob, Transition
from alkstore_domain.limits import concurrency
from alkstore_domain.model import heap
from alkstore_domain.model.state import State
from alkstore_domain.units import Micros


def insert(state: State, draft: NewJob, payload: str, now: Micros) -> tuple[State, int]:
    job_id, run_at = state.last_id + 1, draft.due.given(now)
    job = JobRow(
        id=job_id,
        queue=draft.queue,
        phase="ready" if run_at <= now else "scheduled",
        token=NO_TOKEN,
        attempts=0,
        priority=draft.priority,
        **draft.stamps._asdict(),
        created_at=now,
        run_at=run_at,
        first_run_at=run_at,
        scheduled_for=draft.scheduled_for,
        expires_at=None if draft.expires_in is None else now + draft.expires_in,
        claimed_at=None,
        claim_expires_at=None,
        ended_at=None,
        unique_key=draft.unique_key,
        concurrency_key=draft.concurrency_key,
        concurrency_limit=draft.concurrency_limit,
        worker_id=None,
        last_error=None,
        result=None,
        payload=payload,
    )
    return state._replace(last_id=job_id).with_job(job), job_id


def held(state: State, claim: JobRow) -> JobRow | None:
    job = state.jobs.get(claim.id)
    return job if job is not None and job.token == claim.token else None


def settle(state: State, outcome: Transition, now: Micros) -> tuple[State, bool]:
    job = held(state, outcome.job)
    if job is None:
        return let_go(state, outcome.job), False
    if isinstance(outcome, DeleteJob):
        return state.without_job(job.id), True
    ends = outcome.phase in ("done", "dead")
    moved = job._replace(
        phase=outcome.phase,
        token=NO_TOKEN,
        attempts=outcome.attempts,
        run_at=job.run_at if outcome.delay is None else now + outcome.delay,
        last_error=job.last_error if outcome.error is None else outcome.error,
        result=outcome.result,
        ended_at=now if ends else None,
        claimed_at=job.claimed_at if ends else None,
        worker_id=job.worker_id if ends else None,
        claim_expires_at=None,
    )
    if outcome.keep_for is not None:
        state = state._replace(delete_at=state.delete_at.insert(job.id, now + outcome.keep_for))
    return state.with_job(moved), True


def let_go(state: State, claim: JobRow) -> State:
    agenda = state.agenda(claim.queue)
    occupied = tuple(slot for slot in agenda.occupied if (slot.job_id, slot.token) != claim.hold)
    return state.with_agenda(claim.queue, agenda._replace(occupied=occupied))


def delete(state: State, queue: str, jobs: Sequence[JobRow], now: Micros) -> State:
    agenda = state.agenda(queue)
    vacancies = [*agenda.occupied, *concurrency.vacated_by_deleting(jobs)]
    occupied = tuple(slot for slot in vacancies if slot.held_until is not None and slot.held_until > now)
    for job in jobs:
        state = state.without_job(job.id)
    return state.with_agenda(queue, agenda._replace(occupied=occupied))


def sweep(state: State, queue: str, now: Micros) -> tuple[State, int]:
    """Take back the lapsed claims, and then expire. Returns how many changes that made."""
    state, lapsed = _settle_due(state, queue, "leases", transitions.take_back, now)
    state, expired = _settle_due(state, queue, "expiries", transitions.expire, now)
    return state, lapsed + expired


def promote(state: State, queue: str, now: Micros) -> State:
    state, due = _take_due(state, queue, "scheduled", now)
    for job in due:
        state = state.with_job(job._replace(phase="ready"))
    return state


def _settle_due(
    state: State, queue: str, agenda_heap: str, decide: Callable[[JobRow], Decision[Transition]], now: Micros
) -> tuple[State, int]:
    state, due = _take_due(state, queue, agenda_heap, now)
    for job in due:
        state, _ = settle(state, unwrap(decide(job)), now)
    return state, len(due)


def _take_due(state: State, queue: str, agenda_heap: str, now: Micros) -> tuple[State, list[JobRow]]:
    agenda, due = state.agenda(queue), []
    before = getattr(agenda, agenda_heap)
    job, entries = state.first(before)
    while job is not None and entries is not None and entries[0].order <= now:
        due.append(job)
        job, entries = state.first(heap.pop(entries)[1])
    if entries is not before:
        changed: dict[str, Any] = {agenda_heap: entries}
        state = state.with_agenda(queue, agenda._replace(**changed))
    return state, due
