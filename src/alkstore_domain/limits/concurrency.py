"""Concurrency keys: a job is claimed only while fewer than its limit with its key are processing.

Invariants:
- Only a claimer that holds a key's lock admits, parks or unparks that key's jobs.
- A job is parked only while its lane is full.
- Every change to a keyed job, other than claiming or parking it, leaves a `KeyRecheck` in the same transaction. So a
  claimer will look at that key again, and no parked job is stranded.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from alkstore_domain.jobs.job import NO_TOKEN, JobRow
from alkstore_domain.units import Micros

# Bounds on one claim's transaction. Whatever is left falls to the next.
PARK_BATCH = 20_000
KEY_BATCH = 1000


class Partition(NamedTuple):
    """The jobs with one key and one limit. They are all claimable, or none is."""

    key: str
    limit: int


class Candidate(NamedTuple):
    id: int
    key: str | None
    limit: int | None


class KeyRecheck(NamedTuple):
    """A note to look at a key again: now, or at `held_until`. Until then it occupies a slot."""

    queue: str
    key: str
    job_id: int
    token: int = NO_TOKEN
    held_until: Micros | None = None


class Admission(NamedTuple):
    admitted: list[int]
    running: dict[str, int]
    full: set[Partition]
    # Another claimer has these lanes' keys, so nothing is known of them.
    contended: set[Partition]


def room(lane: Partition, running: int) -> int:
    return max(0, lane.limit - running)


def admit(candidates: Iterable[Candidate], running: Mapping[str, int], n: int) -> Admission:
    """The first `n` that may start. `running` has the keys whose locks the claimer holds."""
    admission = Admission([], dict(running), set(), set())
    for job_id, key, limit in candidates:
        if len(admission.admitted) == n:
            break
        if key is None or limit is None:
            admission.admitted.append(job_id)
        elif key not in running:
            admission.contended.add(Partition(key, limit))
        elif room(Partition(key, limit), admission.running[key]):
            admission.admitted.append(job_id)
            admission.running[key] += 1
        else:
            admission.full.add(Partition(key, limit))
    return admission


def vacated_by_settling(jobs: Iterable[JobRow]) -> list[KeyRecheck]:
    return [KeyRecheck(job.queue, job.concurrency_key, job.id) for job in jobs if job.concurrency_key is not None]


def vacated_by_deleting(jobs: Iterable[JobRow]) -> list[KeyRecheck]:
    """A handler may still be running a deleted job. It keeps its slot until it next calls, or its deadline."""
    return [
        KeyRecheck(job.queue, job.concurrency_key, job.id, job.token, job.claim_expires_at)
        for job in jobs
        if job.concurrency_key is not None
    ]


def within_key_budget(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Each key costs a place in the server's lock table, which is small and shared."""
    keys = set()
    for position, candidate in enumerate(candidates):
        keys.add(candidate.key)
        if len(keys) > KEY_BATCH:
            return candidates[:position]
    return candidates
