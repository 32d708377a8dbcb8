"""The model's commands on queues. A claim is the job's row as it was claimed."""

from collections.abc import Callable, Collection, Sequence

from attrs import frozen

from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import QueueSnapshot
from alkstore_domain.jobs.job import ENDED, JobRow, JobState, QueueStats
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import Editor, ExtendLease, Transition
from alkstore_domain.limits import sequences
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.locks import EXPIRED_LOCK_RETENTION
from alkstore_domain.model import storage
from alkstore_domain.model.claims import recheck
from alkstore_domain.model.state import State
from alkstore_domain.units import SECOND, Micros
from alkstore_domain.workflows.steps import spawned


@frozen
class Enqueue:
    jobs: Sequence[NewJob]

    def apply(self, state: State, now: Micros) -> tuple[State, list[int]]:
        ids: list[int] = []
        by_key: dict[tuple[str, str], int] = {}
        for job in self.jobs:
            if (absorbed := _debounce(state, job, now)) is not None:
                state, job_id = state.with_job(absorbed), absorbed.id
            elif job.unique_key is None:
                state, job_id = storage.insert(state, job, now)
            elif not (job_id := by_key.get((job.queue, job.unique_key), 0)):
                state, duplicate = _live_duplicate(state, job.queue, job.unique_key, now)
                state, job_id = (state, duplicate.id) if duplicate else storage.insert(state, job, now)
                by_key[job.queue, job.unique_key] = job_id
            ids.append(job_id)
        return state, ids


def _debounce(state: State, job: NewJob, now: Micros) -> JobRow | None:
    if job.sequence_key is None or not job.sequence_key.startswith(DEBOUNCE_PREFIX):
        return None
    jobs = state.sequence(job.queue, job.sequence_key)
    return sequences.debounced(jobs[-1], job, now) if jobs else None


def _live_duplicate(state: State, queue: str, key: str | None, now: Micros) -> tuple[State, JobRow | None]:
    job = next((job for job in state.jobs_of(queue) if job.unique_key == key and job.phase not in ENDED), None)
    if job is not None and transitions.has_expired(job, now):
        return storage.complete(state, transitions.expire(job), now)[0], None
    return state, job


@frozen
class Complete:
    transition: Transition

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        return storage.complete(state, self.transition, now)


@frozen
class Extend:
    extension: ExtendLease

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        if (job := storage.held(state, self.extension.job)) is None:
            return storage.release_slot(state, self.extension.job), False
        return state.with_job(job._replace(claim_expires_at=now + self.extension.lease)), True


@frozen
class EditJobs:
    """Cancel, requeue or purge, by the function that production passes too. Gives how many jobs changed."""

    queue: str
    ids: Collection[int]
    decide: Editor

    def apply(self, state: State, now: Micros) -> tuple[State, int]:
        changed, spawns = 0, []
        for job in (job for job in state.jobs_of(self.queue) if job.id in self.ids):
            edit, duplicate = self.decide(job, now), None
            if transitions.needs_unique_key(job, edit):
                state, duplicate = _live_duplicate(state, job.queue, job.unique_key, now)
            if edit is None or duplicate is not None:
                continue
            changed += 1
            if isinstance(edit, JobRow):
                state = storage.forget(state.with_job(edit), job.id, None)
            else:
                if job.phase not in ENDED:
                    spawns += [spawned(row) for row in state.run(job.id).in_order() if row.kind == "spawn"]
                state = storage.delete(state, edit, now)
        for queue, ids in spawns:
            state, _ = EditJobs(queue, ids, transitions.cancel).apply(state, now)
        return state, changed


@frozen
class Maintain:
    def apply(self, state: State, now: Micros) -> tuple[State, int]:
        changed = 0
        for queue in state.queues:
            state, ended = storage.end_overdue(state, queue, now)
            changed += ended
        for queue in state.queues:
            state = recheck(state, queue, now)
        for job in state.jobs.values():
            if job.delete_at is not None and job.delete_at <= now:
                state, changed = state.without_job(job.id), changed + 1
        for name, lock in state.locks.items():
            if lock.expires_at + EXPIRED_LOCK_RETENTION <= now:
                state = state._replace(locks=state.locks.remove(name))
        return state, changed


@frozen
class ChangeControl:
    queue: str
    change: Callable[[QueueControl], QueueControl]

    def apply(self, state: State, now: Micros) -> tuple[State, None]:
        queue = state.queue(self.queue)
        return state.with_queue(self.queue, queue._replace(control=self.change(queue.control))), None


@frozen
class RateDelay:
    name: str
    rate: RateLimit

    def apply(self, state: State, now: Micros) -> tuple[State, Micros]:
        wait, used = self.rate.try_take(state.rates.get(self.name) or RateState(), now)
        return state._replace(rates=state.rates.insert(self.name, used)), wait


def snapshot(state: State, name: str, now: Micros) -> QueueSnapshot:
    """What tells an idle worker how long to sleep. Concurrency keys are left out of it."""
    queue = state.queue(name)
    ready, scheduled, lease, expiry = (state.first(entries)[0] for entries in queue[:4])
    return QueueSnapshot(
        now=now,
        has_ready=ready is not None,
        next_run_at=None if scheduled is None else scheduled.run_at,
        next_deadline=None if lease is None else lease.claim_expires_at,
        next_expiry=None if expiry is None else expiry.expires_at,
        next_recheck=None if recheck(state, name, now).jobs is state.jobs else now,
        has_keyed_ready=False,
        fair_priority=max(
            (priority for (priority, _), jobs in queue.fair.items() if state.first(jobs)[0]), default=None
        ),
        control=queue.control,
    )


def stats(state: State, queue: str, now: Micros) -> QueueStats:
    jobs, control = state.jobs_of(queue), state.queue(queue).control
    pending = [job for job in jobs if job.state is JobState.PENDING]
    ages = [(now - job.due_since) / SECOND for job in pending if job.run_at <= now]
    return QueueStats(
        queue,
        ready=len(ages),
        scheduled=len(pending) - len(ages),
        processing=sum(job.phase == "processing" for job in jobs),
        done=sum(job.phase == "done" for job in jobs),
        dead=sum(job.phase == "dead" for job in jobs),
        oldest_ready_age_s=max(ages, default=None),
        paused=control.paused,
        throttle=control.throttle(),
        waiting=sum(job.waiting_for is not None and job.run_at > now for job in jobs),
        halted_keys=len({job.sequence_key for job in jobs if job.is_halting}),
    )
