"""What the domain's commands do to the model: the counterpart of the adapters' SQL."""

import math
from typing import Any

from rpds import HashTrieMap

from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import NO_TOKEN, JobRow, pending_phase
from alkstore_domain.jobs.options import COPIED_FIELDS, NewJob
from alkstore_domain.jobs.transitions import DeleteJob, Transition
from alkstore_domain.limits import concurrency
from alkstore_domain.model import heap
from alkstore_domain.model.state import State
from alkstore_domain.units import Micros
from alkstore_domain.workflows import waits

_BLANK: dict[str, Any] = {**dict.fromkeys(JobRow._fields), "token": NO_TOKEN, "attempts": 0}


def insert(state: State, new: NewJob, now: Micros) -> tuple[State, int]:
    job_id, run_at = state.last_id + 1, new.due.given(now)
    job = JobRow(**_BLANK | {name: getattr(new, name) for name in COPIED_FIELDS})._replace(
        id=job_id,
        phase=pending_phase(new, is_due=run_at <= now),
        created_at=now,
        run_at=run_at,
        first_run_at=run_at,
        expires_at=None if new.expires_in is None else now + new.expires_in,
    )
    return state._replace(last_id=job_id).with_job(job), job_id


def held(state: State, claim: JobRow) -> JobRow | None:
    job = state.jobs.get(claim.id)
    return job if job is not None and job.token == claim.token else None


def complete(state: State, transition: Transition, now: Micros) -> tuple[State, bool]:
    job = held(state, transition.job)
    if job is None:
        return release_slot(state, transition.job), False
    state = _tell_parent(state, transition, now)
    if isinstance(transition, DeleteJob):
        return state.without_job(job.id), True
    if transition.fatal_step is not None and transition.phase == "dead":
        state = state.with_run(job.id, state.run(job.id)._replace(fatal_step=transition.fatal_step))
    return state.with_job(transition.with_history(now).apply(job, now)), True


def _tell_parent(state: State, transition: Transition, now: Micros) -> State:
    child = transition.job
    if child.parent_id is None or child.parent_id not in state.jobs:
        return state
    if (outcome := waits.outcome_of(transition, now)) is None:
        return state
    run = state.run(child.parent_id)
    return state.with_run(child.parent_id, run._replace(outcomes=run.outcomes.insert(child.id, outcome)))


def release_slot(state: State, claim: JobRow) -> State:
    queue = state.queue(claim.queue)
    held_slots = tuple(slot for slot in queue.held_slots if (slot.job_id, slot.token) != claim.claim_key)
    return state.with_queue(claim.queue, queue._replace(held_slots=held_slots))


def delete(state: State, deletion: DeleteJob, now: Micros) -> State:
    job, state = deletion.job, _tell_parent(state, deletion, now)
    queue = state.queue(job.queue)
    rechecks = [*queue.held_slots, *concurrency.rechecks_after_delete([job])]
    held_slots = tuple(slot for slot in rechecks if slot.held_until is not None and slot.held_until > now)
    return state.without_job(job.id).with_queue(job.queue, queue._replace(held_slots=held_slots))


def forget(state: State, job_id: int, first: int | None) -> State:
    """Drop the call that the job died of, and those from number `first` on, whose signals are then unread."""
    if (run := state.runs.get(job_id)) is None:
        return state
    end = math.inf if first is None else first
    kept = HashTrieMap({n: step for n, step in run.steps.items() if n < end and n != run.fatal_step})
    signals = tuple(sent._replace(read_by=None) if (sent.read_by or 0) >= end else sent for sent in run.signals)
    return state.with_run(job_id, run._replace(steps=kept, fatal_step=None, signals=signals))


def end_overdue(state: State, queue: str, now: Micros) -> tuple[State, int]:
    """Rescue the lapsed claims, and then expire jobs. Returns how many changes that made."""
    changed = 0
    for timers, decide in (("leases", transitions.rescue), ("expiries", transitions.expire)):
        state, due = _pop_due(state, queue, timers, now)
        for job in due:
            state, changed = complete(state, decide(job), now)[0], changed + 1
    return state, changed


def promote(state: State, queue: str, now: Micros) -> State:
    state, due = _pop_due(state, queue, "scheduled", now)
    for job in due:
        state = state.with_job(job.due_at(job.run_at, now) if job.waiting_for is None else transitions.wake(job, now))
    return state


def _pop_due(state: State, name: str, timers: str, now: Micros) -> tuple[State, list[JobRow]]:
    queue, due = state.queue(name), []
    before = getattr(queue, timers)
    job, entries = state.first(before)
    while job is not None and entries is not None and entries[0].order <= now:
        due.append(job)
        job, entries = state.first(heap.pop(entries)[1])
    if entries is not before:
        changed: dict[str, Any] = {timers: entries}
        state = state.with_queue(name, queue._replace(**changed))
    return state, due
