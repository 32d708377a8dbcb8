"""Concurrency keys: a job is claimed only while fewer jobs with its key are processing than its limit.

A job that must wait for a slot is parked, which takes it out of the index that claims read.

Invariants:
- Only a claimer that holds a key's lock admits, parks or unparks that key's jobs.
- A job is parked only while its partition is full.
- Every change to a keyed job, other than claiming or parking it, writes a `KeyRecheck` in the same transaction. So a
  claimer will look at that key again, and no parked job is stranded.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from alkstore_domain.jobs.job import NO_TOKEN, JobRow
from alkstore_domain.units import Micros

# Bounds on one claim's transaction. Whatever is left falls to the next claim.
PARK_BATCH = 20_000
KEY_BATCH = 1000


class Partition(NamedTuple):
    """The jobs with one key and one limit. They are all claimable, or none is."""

    key: str
    limit: int

    def free_slots(self, running: int) -> int:
        return max(0, self.limit - running)


class Candidate(NamedTuple):
    id: int
    key: str | None
    limit: int | None
    fair_key: str | None = None


class KeyRecheck(NamedTuple):
    """Tells the next claim that a key may have a free slot, so that it unparks the key's jobs. Sequences use it too.

    If the job was deleted while it ran, its handler may still be working. The recheck then counts as a running job
    until `held_until`, the end of the lease, or until the handler finds that its claim is gone.
    """

    queue: str
    key: str
    job_id: int
    token: int = NO_TOKEN
    held_until: Micros | None = None


class Admission(NamedTuple):
    admitted: list[int]
    running: dict[str, int]
    full: set[Partition]
    # Another claimer has locked these partitions' keys, so their free slots are unknown.
    contended: set[Partition]


def admit(candidates: Iterable[Candidate], running: Mapping[str, int], n: int) -> Admission:
    """The first `n` that may start. `running` has the keys whose locks the claimer holds."""
    admission = Admission([], dict(running), set(), set())
    for job_id, key, limit, _ in candidates:
        if len(admission.admitted) == n:
            break
        if key is None or limit is None:
            admission.admitted.append(job_id)
        elif key not in running:
            admission.contended.add(Partition(key, limit))
        elif Partition(key, limit).free_slots(admission.running[key]):
            admission.admitted.append(job_id)
            admission.running[key] += 1
        else:
            admission.full.add(Partition(key, limit))
    return admission


def rechecks_after_change(jobs: Iterable[JobRow]) -> list[KeyRecheck]:
    return [KeyRecheck(job.queue, key, job.id) for job in jobs if (key := job.limit_key) is not None]


def rechecks_after_delete(jobs: Iterable[JobRow]) -> list[KeyRecheck]:
    keyed = ((job, key) for job in jobs if (key := job.limit_key) is not None)
    return [KeyRecheck(job.queue, key, job.id, job.token, job.claim_expires_at) for job, key in keyed]


def within_key_budget(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Each key takes an entry in Postgres's lock table, which is small and shared."""
    keys = set()
    for position, candidate in enumerate(candidates):
        keys.add(candidate.key)
        if len(keys) > KEY_BATCH:
            return candidates[:position]
    return candidates
