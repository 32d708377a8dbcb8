"""The worker's step function: given what it holds and what it has heard, what to do next.

Times here are seconds on the process's own monotonic clock.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import CLAIM_EXPIRED, SetState, Transition
from alkstore_domain.polling import MAX_POLL_S, PollBackoff

# How long a suspect runs before the next may start.
_TRIAL_S = 0.5
# Far below what either engine takes in one statement, and quick enough to write that no lease suffers.
MAX_BATCH_BYTES = 8 * 1024 * 1024
# A worker that has got nowhere for this long is unhealthy.
STALLED_AFTER_S = 10.0


class Source(NamedTuple):
    """A queue that the worker serves, and when to look at it next."""

    queue: str
    pace: PollBackoff
    look_at: float = 0.0
    hopeful: bool = False
    # Whether it has work that cannot be had just now, as opposed to none.
    held_back: bool = False
    has_suspects: bool = False


# In the order of their turns.
Rota: TypeAlias = tuple[Source, ...]


class Claim(NamedTuple):
    source: Source
    n: int
    suspects_too: bool


class Step(NamedTuple):
    """Write the finished jobs' outcomes, then claim, in one commit. If there is neither to do, rest."""

    write: bool
    claim: Claim | None
    rest_s: float = 0.0


def step(rota: Rota, now: float, *, free: int, finished: int, trial_until: float) -> Step:
    """`free` counts the finished jobs' slots too. It is 0 for a worker that is stopping."""
    due = [source for source in rota if source.look_at <= now] if free > 0 else []
    if due:
        suspects_too = trial_until <= now
        n = 1 if suspects_too and due[0].has_suspects else math.ceil(free / len(due))
        return Step(finished > 0, Claim(due[0], n, suspects_too))
    if finished:
        return Step(True, None)
    instants = [source.look_at for source in rota] if free > 0 else []
    return Step(False, None, min([now + MAX_POLL_S, *instants]) - now)


def batch_size(outcomes: Iterable[Transition]) -> int:
    """How many of the first outcomes to write in one commit. One that is larger than a batch goes by itself."""
    count = size = 0
    for outcome in outcomes:
        if type(outcome) is SetState:
            size += len(outcome.result or "") + len(outcome.error or "")
        if count and size > MAX_BATCH_BYTES:
            break
        count += 1
    return count


def after_work(rota: Rota, claim: Claim, suspects: int, eager: PollBackoff) -> Rota:
    """It may have more, but the other queues get their turns first."""
    has_suspects = suspects > 0 if claim.suspects_too else claim.source.has_suspects
    return _to_the_back(rota, Source(claim.source.queue, eager, hopeful=True, has_suspects=has_suspects))


def after_nothing(rota: Rota, claim: Claim, due_in_s: float | None, held_back: bool, now: float) -> Rota:
    seconds, pace = claim.source.pace.next(due_in_s)
    has_suspects = claim.source.has_suspects and not claim.suspects_too
    return _to_the_back(rota, Source(claim.source.queue, pace, now + seconds, False, held_back, has_suspects))


def after_hint(rota: Rota, queue: str, named: bool, eager: PollBackoff) -> Rota:
    return tuple(
        source._replace(look_at=0.0, hopeful=source.hopeful or named, pace=eager if named else source.pace)
        if source.queue == queue
        else source
        for source in rota
    )


def is_drained(rota: Rota, now: float) -> bool:
    return all(source.look_at > now and not source.held_back for source in rota)


def _to_the_back(rota: Rota, served: Source) -> Rota:
    return (*(source for source in rota if source.queue != served.queue), served)


def is_suspect(job: JobRow) -> bool:
    """Its last claim lapsed, so it may be what killed that worker. Or it was only running beside that."""
    return job.last_error == CLAIM_EXPIRED


def one_suspect_at_a_time(jobs: Sequence[JobRow]) -> tuple[Sequence[JobRow], list[JobRow]]:
    """The jobs to start, and those to give back. Held beside a killer, a job would lose an attempt each time."""
    surplus = [job for job in jobs if is_suspect(job)][1:]
    if not surplus:
        return jobs, []
    ids = {job.id for job in surplus}
    return [job for job in jobs if job.id not in ids], surplus


def trial_s(suspect: JobRow) -> float:
    """How long no other suspect may start beside it. On its last attempt there is no room for a mistake."""
    return math.inf if suspect.attempts >= suspect.max_attempts else _TRIAL_S
