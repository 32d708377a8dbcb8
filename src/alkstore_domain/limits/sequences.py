"""Order keys and debounce keys. The jobs of one queue that share such a key form a sequence, and run one at a time.

A job joins its sequence blocked, and a claimer unblocks it when its turn comes. So an enqueue takes no lock.

Invariants:
- A sequence holds its live jobs, and those dead ones that halt it. At most one of them is not blocked: the holder.
- The holder comes first, and then the others by id. A job that commits late cannot overtake one that has started.
- Only a claimer that holds the key's lock unblocks a job.
- Whatever adds a job to a sequence, or takes one out, writes a `KeyRecheck` in the same transaction. With a
  single writer, a job that joins behind another needs none, since that one's end is still to come.
"""

from typing import NamedTuple, TypeVar

from alkstore_domain.jobs.job import ENDED, STATE_OF, JobRow, JobState, Phase, pending_phase
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.units import Micros


class Member(NamedTuple):
    """The fields of a job that unblocking reads and writes."""

    id: int
    sequence_key: str
    phase: Phase
    blocked: bool | None
    fair_key: str | None
    run_at: Micros


M = TypeVar("M", JobRow, Member)


def is_member(job: JobRow) -> bool:
    """The index `jobs_sequence` has the same condition."""
    return job.sequence_key is not None and (job.phase not in ENDED or job.is_halting)


def position(job: JobRow) -> tuple[bool, int]:
    return bool(job.blocked), job.id


def may_start(first: JobRow | Member, slots_taken: int) -> bool:
    """Whether to unblock a sequence's first job. A slot is taken while the handler of a cancelled job may still run."""
    return bool(first.blocked) and not slots_taken and STATE_OF[first.phase] is JobState.PENDING


def unblocked(job: M, now: Micros) -> M:
    free = job._replace(blocked=False)
    return free._replace(phase=pending_phase(free, is_due=job.run_at <= now))


def debounced(last: JobRow, new: NewJob, now: Micros) -> JobRow | None:
    """A debounce key's last job, once it has absorbed an enqueue. `None` if it has started, or is another task's."""
    if last.has_started or last.task != new.task:
        return None
    run_at = new.due.given(now)
    if new.max_delay is not None:
        run_at = min(run_at, last.created_at + new.max_delay)
    expires_at = None if new.expires_in is None else now + new.expires_in
    replaced = last._replace(payload=new.payload, meta=new.meta, source=new.source)
    return replaced._replace(first_run_at=run_at, expires_at=expires_at).due_at(run_at, now)
