"""The job state machine.

    enqueue -> pending --claim--> processing --ack--> done
                |  ^                 |  |
                |  +-retry, release--+  +--fail; retry or lapse of the last attempt--+
                |  +-lapse-----------+                                               v
                |  +-requeue------------------------------------------------------- dead
                +--expire------------------------------------------------------------^

Invariants:
- A job has a token only while it is processing, and each claim draws a new one.
- A command is written only if the job still has the command's token, so a stale holder changes nothing.
- A claim uses an attempt. Only `release` and `give_back` return one, and only `requeue` resets the count.
- A transition reads the job's own stamps, never a handle's options.
"""

from collections.abc import Iterable
from typing import TypeAlias

from attrs import frozen

from alkstore_domain import units, validation
from alkstore_domain.decisions import decision
from alkstore_domain.errors import DatabaseError
from alkstore_domain.formulas import backoff
from alkstore_domain.jobs.job import JobRow, Phase
from alkstore_domain.units import Duration, Micros

CLAIM_EXPIRED = "claim expired"
EXPIRED = "expired"
# A database's error may quote the whole row that it refused.
_MAX_CAUSE_LENGTH = 500


@frozen
class DeleteJob:
    """The job leaves no trace."""

    job: JobRow


@frozen
class SetState:
    """The job loses its claim and enters `phase`. A `delay` or `error` of `None` keeps what the job has."""

    job: JobRow
    phase: Phase
    attempts: int
    delay: Micros | None = None
    error: str | None = None
    result: str | None = None
    keep_for: Micros | None = None


@frozen
class ExtendLease:
    """The claim's deadline becomes now + `lease`."""

    job: JobRow
    lease: Micros


@frozen
class Revive:
    """A dead job is ready now, with these attempts used and no expiry."""

    queue: str
    id: int
    attempts: int


Transition: TypeAlias = DeleteJob | SetState


@decision
def ack(job: JobRow, result: str | None = None) -> Transition:
    return _done(job, result)


@decision
def ack_all(jobs: Iterable[JobRow]) -> list[Transition]:
    return [_done(job, None) for job in jobs]


@decision
def retry(job: JobRow, error: object, delay: Duration | None, draw: float) -> Transition:
    wait = backoff(job.backoff_base, job.attempts, draw) if delay is None else units.duration("delay", delay)
    return _again(job, validation.error_text(error), wait)


@decision
def fail(job: JobRow, error: object) -> Transition:
    return _dead(job, validation.error_text(error))


def refused(job: JobRow, error: DatabaseError) -> Transition:
    """For a job whose outcome the database refuses. The text is ASCII, which any database can store."""
    cause = str(error).encode("ascii", "backslashreplace").decode()[:_MAX_CAUSE_LENGTH]
    return _dead(job, validation.error_text(f"the job ran, but the database refused its outcome: {cause}"))


@decision
def release(job: JobRow, delay: Duration = 0, note: str | None = None) -> Transition:
    error = None if note is None else validation.error_text(note)
    return _pending(job, job.attempts - 1, units.duration("delay", delay), error)


@decision
def give_back(job: JobRow) -> Transition:
    """For a job that was claimed but never started. It keeps its place in the queue."""
    return _pending(job, job.attempts - 1, None, None)


@decision
def heartbeat(job: JobRow, extend: Duration | None = None) -> ExtendLease:
    return ExtendLease(job, job.visibility_timeout if extend is None else units.positive_duration("extend", extend))


@decision
def requeue(queue: str, job_id: int) -> Revive:
    return Revive(queue, validation.integer("id", job_id), attempts=0)


@decision
def take_back(job: JobRow) -> Transition:
    """For a job whose claim is past its deadline. It keeps its place in the queue."""
    return _again(job, CLAIM_EXPIRED, None)


@decision
def expire(job: JobRow) -> Transition:
    """For a pending job that `has_expired`."""
    return _dead(job, EXPIRED)


def has_expired(job: JobRow, now: Micros) -> bool:
    """A running attempt is not interrupted, so only a pending job expires."""
    return job.phase in ("ready", "scheduled", "parked") and job.expires_at is not None and job.expires_at <= now


def _again(job: JobRow, error: str, delay: Micros | None) -> SetState:
    if job.attempts >= job.max_attempts:
        return _dead(job, error)
    return _pending(job, job.attempts, delay, error)


def _pending(job: JobRow, attempts: int, delay: Micros | None, error: str | None) -> SetState:
    waits = delay is not None and delay > 0
    return SetState(job, "scheduled" if waits else "ready", attempts, delay, error)


def _done(job: JobRow, result: str | None) -> Transition:
    if job.done_retention == 0:
        return DeleteJob(job)
    return SetState(job, "done", job.attempts, result=result, keep_for=job.done_retention)


def _dead(job: JobRow, error: str) -> SetState:
    return SetState(job, "dead", job.attempts, error=error, keep_for=job.dead_retention)
