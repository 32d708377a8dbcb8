"""The job state machine.

    enqueue -> pending --claim--> processing --ack--> done
                |  ^                 |  |
                |  +-retry, release--+  +--fail; retry or rescue of the last attempt--+
                |  +-rescue----------+                                                v
                |  +-requeue-------------------------------------------------------- dead
                +--expire-------------------------------------------------------------^

`cancel` deletes a pending or processing job, and `purge` deletes one in a given state.

Invariants:
- A job has a token only while it is processing, and each claim draws a new one.
- A `Transition` is written only if the job still has the token that it was decided under, so a stale holder changes
  nothing. An `Edit` is decided and written while the job's row is locked.
- A claim uses an attempt. Only `release` and `unclaim` return one, and only `requeue` resets the count.
- A transition reads the options that the job stores, never a handle's.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import TypeAlias

from attrs import frozen

from alkstore_domain.errors import DatabaseError, error_text
from alkstore_domain.formulas import backoff
from alkstore_domain.jobs.job import ENDED, NO_TOKEN, JobRow, JobState, Phase
from alkstore_domain.units import Micros

LEASE_EXPIRED_ERROR = "claim expired"
# A database's error may quote the whole row that it refused.
_MAX_CAUSE_LENGTH = 500


class Reason(StrEnum):
    """Why a job changes."""

    DONE = "done"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    LEASE_EXPIRED = "lease_expired"
    EXPIRED = "expired"
    UNKNOWN_TASK = "unknown_task"
    RELEASED = "released"
    CANCELLED = "cancelled"


@frozen
class DeleteJob:
    job: JobRow
    reason: Reason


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
        return DeleteJob(job, Reason.DONE)
    return SetState(job, Reason.DONE, "done", job.attempts, result=result)


def retry(job: JobRow, error: object, delay: Micros | None, draw: float, reason: Reason = Reason.FAILED) -> SetState:
    wait = backoff(job.backoff_base, job.attempts, draw) if delay is None else delay
    return _again(job, reason, error_text(error), wait)


def fail(job: JobRow, error: object, reason: Reason = Reason.FAILED) -> SetState:
    return SetState(job, reason, "dead", job.attempts, error=error_text(error))


def refused(job: JobRow, error: DatabaseError) -> SetState:
    """For a job whose transition the database refuses. The text is ASCII, which any database can store."""
    cause = str(error).encode("ascii", "backslashreplace").decode()[:_MAX_CAUSE_LENGTH]
    return fail(job, f"the job ran, but the database refused its outcome: {cause}")


def release(job: JobRow, delay: Micros = 0, note: str | None = None, reason: Reason = Reason.RELEASED) -> SetState:
    return _pending(job, reason, job.attempts - 1, delay, None if note is None else error_text(note))


def unclaim(job: JobRow) -> SetState:
    """For a job whose handler did not start, or was told to stop. It keeps its place in the queue."""
    return _pending(job, Reason.RELEASED, job.attempts - 1, None, None)


def heartbeat(job: JobRow, lease: Micros | None = None) -> ExtendLease:
    return ExtendLease(job, job.visibility_timeout if lease is None else lease)


def rescue(job: JobRow) -> SetState:
    """For a job whose claim has lapsed. It keeps its place in the queue."""
    return _again(job, Reason.LEASE_EXPIRED, LEASE_EXPIRED_ERROR, None)


def was_rescued(job: JobRow) -> bool:
    return job.last_error == LEASE_EXPIRED_ERROR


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
    if job.phase != "dead":
        return None
    fresh = job._replace(expires_at=None, ended_at=None, claimed_at=None, worker_id=None)
    return fresh._replace(phase="ready", attempts=0, run_at=now, first_run_at=now)


def needs_unique_key(job: JobRow, edit: Edit) -> bool:
    """Whether the edit makes an ended job live again. It is then dropped if another live job has that unique key."""
    return isinstance(edit, JobRow) and edit.unique_key is not None and job.phase in ENDED and edit.phase not in ENDED


def _again(job: JobRow, reason: Reason, error: str, delay: Micros | None) -> SetState:
    if job.attempts >= job.max_attempts:
        return SetState(job, reason, "dead", job.attempts, error=error)
    return _pending(job, reason, job.attempts, delay, error)


def _pending(job: JobRow, reason: Reason, attempts: int, delay: Micros | None, error: str | None) -> SetState:
    waits = delay is not None and delay > 0
    return SetState(job, reason, "scheduled" if waits else "ready", attempts, delay, error)
