"""The model's operations on queues. A claim is the job's row as it was claimed."""

from collections.abc import Sequence

from attrs import frozen

from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import QueueSnapshot
from alkstore_domain.jobs.job import STATE_OF, JobRow, JobState, QueueStats
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.limits import concurrency, rate_limit
from alkstore_domain.limits.concurrency import Candidate
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.locks import EXPIRED_LOCK_RETENTION
from alkstore_domain.model import heap, storage
from alkstore_domain.model.state import State
from alkstore_domain.units import SECOND, Duration, Micros


@frozen
class Enqueue:
    draft: NewJob
    payloads: Sequence[str]

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, list[int]]:
        if self.draft.unique_key is not None and self.payloads:
            state, twin = _live_twin(state, self.draft.queue, self.draft.unique_key, now)
            state, job_id = (state, twin.id) if twin else storage.insert(state, self.draft, self.payloads[0], now)
            return state, [job_id] * len(self.payloads)
        ids = []
        for payload in self.payloads:
            state, job_id = storage.insert(state, self.draft, payload, now)
            ids.append(job_id)
        return state, ids


def _live_twin(state: State, queue: str, key: str, now: Micros) -> tuple[State, JobRow | None]:
    twin = next((job for job in state.jobs_of(queue) if job.unique_key == key and job.ended_at is None), None)
    if twin is not None and transitions.has_expired(twin, now):
        return storage.settle(state, unwrap(transitions.expire(twin)), now)[0], None
    return state, twin


@frozen
class Claim:
    """Eligibility and order are written twice, here and in SQL. The model test holds the two together."""

    queue: str
    n: int
    worker_id: str | None = None

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, list[JobRow]]:
        if self.n <= 0:
            return state, []
        state = storage.promote(storage.sweep(state, self.queue, now)[0], self.queue, now)
        agenda = state.agenda(self.queue)
        allowed, ready = agenda.gate.allowance(self.n, now), agenda.ready
        chosen: list[JobRow] = []
        passed_over = []
        while len(chosen) < allowed:
            job, ready = state.first(ready)
            if job is None:
                break
            entry, ready = heap.pop(ready)
            if self._has_room(state, job, chosen, now):
                chosen.append(job)
            else:
                passed_over.append(entry)
        for entry in passed_over:
            ready = heap.push(ready, entry)
        gate = agenda.gate.after_claims(len(chosen), now) if chosen else agenda.gate
        token = state.counter + 1
        state = state._replace(
            counter=token, agendas=state.agendas.insert(self.queue, agenda._replace(ready=ready, gate=gate))
        )
        claims = [self._claimed(job, token, now) for job in chosen]
        for claim in claims:
            state = state.with_job(claim)
        return state, claims

    def _has_room(self, state: State, job: JobRow, chosen: list[JobRow], now: Micros) -> bool:
        key = job.concurrency_key
        if key is None:
            return True
        taken = sum(other.concurrency_key == key for other in (*state.running(self.queue), *chosen))
        occupied = state.agenda(self.queue).occupied
        taken += sum(slot.key == key and slot.held_until is not None and slot.held_until > now for slot in occupied)
        return bool(concurrency.admit([Candidate(job.id, key, job.concurrency_limit)], {key: taken}, 1).admitted)

    def _claimed(self, job: JobRow, token: int, now: Micros) -> JobRow:
        return job._replace(
            phase="processing",
            token=token,
            attempts=job.attempts + 1,
            worker_id=self.worker_id,
            claimed_at=now,
            claim_expires_at=now + job.visibility_timeout,
        )


@frozen
class Ack:
    claim: JobRow
    result: str | None = None

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        return storage.settle(state, unwrap(transitions.ack(self.claim, self.result)), now)


@frozen
class Retry:
    claim: JobRow
    error: str
    delay: Duration | None = None

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        return storage.settle(state, unwrap(transitions.retry(self.claim, self.error, self.delay, draw)), now)


@frozen
class Fail:
    claim: JobRow
    error: str

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        return storage.settle(state, unwrap(transitions.fail(self.claim, self.error)), now)


@frozen
class Release:
    claim: JobRow
    delay: Duration = 0

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        return storage.settle(state, unwrap(transitions.release(self.claim, self.delay)), now)


@frozen
class Heartbeat:
    claim: JobRow
    extend: Duration | None = None

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        lease = unwrap(transitions.heartbeat(self.claim, self.extend)).lease
        if (job := storage.held(state, self.claim)) is None:
            return storage.let_go(state, self.claim), False
        return state.with_job(job._replace(claim_expires_at=now + lease)), True


@frozen
class Cancel:
    queue: str
    id: int

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        job = state.jobs.get(self.id)
        if job is None or job.queue != self.queue or job.ended_at is not None:
            return state, False
        return storage.delete(state, self.queue, [job], now), True


@frozen
class Purge:
    queue: str
    state: JobState

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, int]:
        jobs = [job for job in state.jobs_of(self.queue) if STATE_OF[job.phase] == self.state]
        return storage.delete(state, self.queue, jobs, now), len(jobs)


@frozen
class Requeue:
    queue: str
    id: int

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        revival, job = unwrap(transitions.requeue(self.queue, self.id)), state.jobs.get(self.id)
        if job is None or job.queue != self.queue or job.phase != "dead":
            return state, False
        if job.unique_key is not None:
            state, twin = _live_twin(state, self.queue, job.unique_key, now)
            if twin is not None:
                return state, False
        fresh = job._replace(expires_at=None, ended_at=None, claimed_at=None, worker_id=None)
        revived = fresh._replace(phase="ready", attempts=revival.attempts, run_at=now, first_run_at=now)
        return state._replace(delete_at=state.delete_at.discard(job.id)).with_job(revived), True


@frozen
class Maintain:
    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, int]:
        changed = 0
        for queue in state.agendas:
            state, swept = storage.sweep(state, queue, now)
            changed += swept
        for job_id, delete_at in state.delete_at.items():
            if delete_at <= now:
                state, changed = state.without_job(job_id), changed + 1
        for name, lock in state.locks.items():
            if lock.expires_at + EXPIRED_LOCK_RETENTION <= now:
                state = state._replace(locks=state.locks.remove(name))
        return state, changed


@frozen
class SetPaused:
    queue: str
    paused: bool

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, None]:
        agenda = state.agenda(self.queue)
        return state.with_agenda(self.queue, agenda._replace(gate=agenda.gate.with_pause(self.paused))), None


@frozen
class SetThrottle:
    queue: str
    rate: RateLimit | None

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, None]:
        agenda = state.agenda(self.queue)
        return state.with_agenda(self.queue, agenda._replace(gate=agenda.gate.with_rate(self.rate))), None


@frozen
class RateDelay:
    name: str
    rate: RateLimit

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, Micros]:
        wait, debt = rate_limit.take_slot(self.rate, state.rates.get(self.name) or RateState(), now)
        return state._replace(rates=state.rates.insert(self.name, debt)), wait


def outlook(state: State, queue: str, now: Micros) -> QueueSnapshot:
    """What tells an idle worker how long to sleep. Concurrency keys are left out of it."""
    agenda = state.agenda(queue)
    ready, scheduled, lease, expiry = (state.first(entries)[0] for entries in agenda[:4])
    return QueueSnapshot(
        now=now,
        has_ready=ready is not None,
        next_run_at=None if scheduled is None else scheduled.run_at,
        next_deadline=None if lease is None else lease.claim_expires_at,
        next_expiry=None if expiry is None else expiry.expires_at,
        next_vacancy=None,
        has_keyed_ready=False,
        gate=agenda.gate,
    )


def stats(state: State, queue: str, now: Micros) -> QueueStats:
    jobs, gate = state.jobs_of(queue), state.agenda(queue).gate
    pending = [job.run_at for job in jobs if STATE_OF[job.phase] is JobState.PENDING]
    ages = [(now - run_at) / SECOND for run_at in pending if run_at <= now]
    return QueueStats(
        queue,
        ready=len(ages),
        scheduled=len(pending) - len(ages),
        processing=sum(job.phase == "processing" for job in jobs),
        done=sum(job.phase == "done" for job in jobs),
        dead=sum(job.phase == "dead" for job in jobs),
        oldest_ready_age_s=max(ages, default=None),
        paused=gate.paused,
        throttle=gate.throttle(),
    )
