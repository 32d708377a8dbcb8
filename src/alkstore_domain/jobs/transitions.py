"""The job state machine.

    enqueue -> pending --claim--> processing --ack--> done
                |  ^                 |  |
                |  +-retry, release--+  +--fail; retry or rescue of the last attempt--+
                |  +-rescue----------+                                                v
                |  +-requeue-------------------------------------------------------- dead
                +--expire-------------------------------------------------------------^

A workflow's `suspend` is a release, and it stays pending until its `wake`.
`cancel` deletes a pending or processing job, and `purge` deletes one in a given state.

Invariants:
- A job has a token only while it is processing, and each claim draws a new one.
- A `Transition` is written only if the job still has the token that it was decided under, so a stale holder changes
  nothing. An `Edit` is decided and written while the job's row is locked.
- A claim uses an attempt. Only `release`, `suspend` and `unclaim` return one. Only `requeue` and a workflow's
  recorded call reset the count.
- A transition reads the options that the job stores, never a handle's.
"""

import json
from collections.abc import Callable, Iterable
from typing import TypeAlias

from attrs import evolve, frozen

from alkstore_domain.errors import DatabaseError, error_text, error_type
from alkstore_domain.formulas import backoff
from alkstore_domain.jobs.history import Attempt, Reason, with_attempt
from alkstore_domain.jobs.job import ENDED, NO_TOKEN, JobRow, JobState, Phase, Wait, pending_phase
from alkstore_domain.units import Micros, to_datetime

# Workers of 1.0 know a rescued job by this text, so it cannot change.
_LEASE_EXPIRED_ERROR = "claim expired"
# A database's error may quote the whole row that it refused.
_MAX_CAUSE_LENGTH = 500


@frozen
class DeleteJob:
    job: JobRow
    reason: Reason
    result: str | None = None  # for its parent


@frozen
class SetState:
    """The job loses its claim and enters `phase`. A `delay` or `error` of `None` keeps what the job has.

    Times are offsets from now, so that the database can add its own clock.
    """

    job: JobRow
    reason: Reason
    phase: Phase
    attempts: int
    delay: Micros | None = None
    error: str | None = None
    result: str | None = None
    error_type: str | None = None
    # Set by `with_history`. `None` keeps the job's own.
    history: str | None = None
    wait: Wait | None = None
    # The number of the recorded call whose failure killed the job. A requeue forgets that call.
    fatal_step: int | None = None

    @property
    def job_reason(self) -> str | None:
        """What the job's `reason` becomes. An attempt that never ran says nothing new about the job."""
        if self.reason is Reason.RELEASED and self.delay is None:
            return self.job.reason
        return None if self.error is None else self.reason.value

    @property
    def job_error_type(self) -> str | None:
        """It describes `last_error`, so it changes when that does."""
        return self.job.error_type if self.error is None else self.error_type

    @property
    def fails_attempt(self) -> bool:
        return self.error is not None and self.job.phase == "processing" and self.attempts == self.job.attempts

    def with_history(self, now: Micros) -> "SetState":
        job = self.job
        if not self.fails_attempt or job.claimed_at is None or self.error is None:
            return self
        began, ended = to_datetime(job.claimed_at), to_datetime(now)
        attempt = Attempt(job.attempts, job.worker_id, began, ended, self.reason, self.error_type, self.error)
        return evolve(self, history=with_attempt(job.history, attempt))

    @property
    def ends(self) -> bool:
        return self.phase in ENDED

    @property
    def keep_for(self) -> Micros | None:
        return self.job.retention(self.phase)

    def apply(self, job: JobRow, now: Micros) -> JobRow:
        """What the adapters' SQL does to the stored row."""
        return job._replace(
            phase=self.phase,
            token=NO_TOKEN,
            attempts=self.attempts,
            run_at=job.run_at if self.delay is None else now + self.delay,
            last_error=job.last_error if self.error is None else self.error,
            reason=self.job_reason,
            error_type=self.job_error_type,
            history=job.history if self.history is None else self.history,
            waiting_for=None if self.wait is None else self.wait.stored(),
            progress=self.job.progress or job.progress,
            result=self.result,
            ended_at=now if self.ends else None,
            claimed_at=job.claimed_at if self.ends else None,
            worker_id=job.worker_id if self.ends else None,
            claim_expires_at=None,
        )


@frozen
class ExtendLease:
    """The claim's deadline becomes now + `lease`."""

    job: JobRow
    lease: Micros


Transition: TypeAlias = DeleteJob | SetState
# A locked job's new row, its deletion, or `None` to leave it alone.
Edit: TypeAlias = JobRow | DeleteJob | None
Editor: TypeAlias = Callable[[JobRow, Micros], Edit]


def ack(job: JobRow, result: str | None = None) -> Transition:
    if job.done_retention == 0:
        return DeleteJob(job, Reason.DONE, result)
    return SetState(job, Reason.DONE, "done", job.attempts, result=result)


def are_simple_acks(batch: Iterable[Transition]) -> bool:
    """Whether each only ends its own job well: it has no progress to write, and concerns no key, step or parent."""
    for each in batch:
        job = each.job
        if each.reason is not Reason.DONE or job.concurrency_key or job.sequence_key or job.fair_key:
            return False
        if job.parent_id or job.is_workflow or job.progress:
            return False
    return True


def retry(job: JobRow, error: object, delay: Micros | None, draw: float, reason: Reason = Reason.FAILED) -> SetState:
    wait = retry_delay(job, draw) if delay is None else delay
    return evolve(_again(job, reason, error_text(error), wait), error_type=error_type(error))


def retry_delay(job: JobRow, draw: float) -> Micros:
    if job.retry_delays is None:
        return backoff(job.backoff_base, job.attempts, draw)
    delays: list[Micros] = json.loads(job.retry_delays)
    return delays[min(job.attempts, len(delays)) - 1]


def fail(job: JobRow, error: object, reason: Reason = Reason.FAILED, *, raised: object = None) -> SetState:
    """`raised` is the exception, where `error` is only its message."""
    kind = error_type(error if raised is None else raised)
    return SetState(job, reason, "dead", job.attempts, error=error_text(error), error_type=kind)


def refused(job: JobRow, error: DatabaseError) -> SetState:
    """For a job whose transition the database refuses. The text is ASCII, which any database can store."""
    cause = str(error).encode("ascii", "backslashreplace").decode()[:_MAX_CAUSE_LENGTH]
    return fail(job, f"the job ran, but the database refused its outcome: {cause}", raised=error)


def release(job: JobRow, delay: Micros = 0, note: str | None = None, reason: Reason = Reason.RELEASED) -> SetState:
    return _pending(job, reason, job.attempts - 1, delay, None if note is None else error_text(note))


def suspend(job: JobRow, wait: Wait) -> SetState:
    """A wait uses no attempt."""
    return SetState(job, Reason.WAITING, "scheduled", job.attempts - 1, wait.timeout, wait=wait)


def wake(job: JobRow, now: Micros) -> JobRow:
    """A woken job goes ahead of those enqueued after it. The 24 hours allowed for an unknown task start again."""
    return job._replace(waiting_for=None, first_run_at=now).due_at(min(job.created_at, now), now)


def unclaim(job: JobRow) -> SetState:
    """For a job whose handler did not start, or was told to stop. It keeps its place in the queue."""
    return _pending(job, Reason.RELEASED, job.attempts - 1, None, None)


def heartbeat(job: JobRow, lease: Micros | None = None) -> ExtendLease:
    return ExtendLease(job, job.visibility_timeout if lease is None else lease)


def rescue(job: JobRow) -> SetState:
    """For a job whose claim has lapsed. It keeps its place in the queue."""
    return _again(job, Reason.LEASE_EXPIRED, _LEASE_EXPIRED_ERROR, None)


def was_rescued(job: JobRow) -> bool:
    return job.reason == Reason.LEASE_EXPIRED


def expire(job: JobRow) -> SetState:
    """For a job that `has_expired`."""
    return fail(job, "expired", Reason.EXPIRED)


def has_expired(job: JobRow, now: Micros) -> bool:
    """Expiry does not interrupt a running attempt, so only a pending job expires."""
    return job.state is JobState.PENDING and job.expires_at is not None and job.expires_at <= now


def cancel(job: JobRow, now: Micros) -> Edit:
    return None if job.phase in ENDED else DeleteJob(job, Reason.CANCELLED)


def purge(state: JobState, job: JobRow, now: Micros) -> Edit:
    return DeleteJob(job, Reason.CANCELLED) if job.state is state else None


def requeue(job: JobRow, now: Micros) -> Edit:
    return rerun(job, now) if job.phase == "dead" else None


def rerun(job: JobRow, now: Micros) -> Edit:
    """`requeue`, for a done job too."""
    if job.phase not in ENDED:
        return None
    fresh = job._replace(expires_at=None, ended_at=None, claimed_at=None, worker_id=None, reason=None)
    if job.sequence_key is not None and not job.is_halting:
        # The job left its sequence when it ended, so it waits for its turn again.
        fresh = fresh._replace(blocked=True)
    elif job.sequence_key is None:
        fresh = fresh._replace(blocked=None)
    return fresh._replace(attempts=0, first_run_at=now).due_at(now, now)


def run_now(job: JobRow, now: Micros) -> Edit:
    """For a pending job that is not yet due. A waiting workflow would only wait again."""
    return (
        job.due_at(now, now) if job.state is JobState.PENDING and job.run_at > now and job.waiting_for is None else None
    )


def needs_unique_key(job: JobRow, edit: Edit) -> bool:
    """Whether the edit makes an ended job live again. It is then dropped if another live job has that unique key."""
    return isinstance(edit, JobRow) and edit.unique_key is not None and job.phase in ENDED and edit.phase not in ENDED


def _again(job: JobRow, reason: Reason, error: str, delay: Micros | None) -> SetState:
    if job.attempts >= job.max_attempts:
        return SetState(job, reason, "dead", job.attempts, error=error)
    return _pending(job, reason, job.attempts, delay, error)


def _pending(job: JobRow, reason: Reason, attempts: int, delay: Micros | None, error: str | None) -> SetState:
    return SetState(job, reason, pending_phase(job, is_due=delay is None or delay <= 0), attempts, delay, error)
