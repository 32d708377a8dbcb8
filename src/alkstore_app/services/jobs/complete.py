"""Writing the outcomes that the domain decides, and waking whoever they concern."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from alkstore_app.runtime.procedures import Procedure
from alkstore_domain.errors import DatabaseError, is_permanent
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import ExtendLease, SetState, Transition
from alkstore_domain.limits import concurrency
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")


def settle(ports: Ports, outcome: Transition) -> Op[bool]:
    job = outcome.job
    if job.concurrency_key is not None:
        yield ATOMIC
    held = yield from ports.settlement.settle(outcome)
    if job.concurrency_key is not None:
        yield from vacate(ports, concurrency.vacated_by_settling([job])) if held else _let_go(ports, job)
    if held and isinstance(outcome, SetState):
        yield from _topics([outcome])
    return held


def settle_unlocked(ports: Ports, outcomes: Sequence[Transition]) -> Op[BatchResult]:
    keyed = [outcome.job for outcome in outcomes if outcome.job.concurrency_key is not None]
    if keyed:
        yield ATOMIC
    written = yield from ports.settlement.settle_unlocked(outcomes)
    if keyed:
        yield from vacate(ports, concurrency.vacated_by_settling(job for job in keyed if job.hold in written.done))
        for job in keyed:
            if job.hold not in written.done and job.hold not in written.deferred:
                yield from _let_go(ports, job)
    yield from _topics(outcomes)
    return written


def write_or_fail(write: Callable[[Transition], Op[T]], outcome: Transition) -> Procedure[tuple[Transition, T]]:
    """Write an outcome or, if the database refuses it, make the job dead with that cause. Returns which was written.

    If the second write fails too, the outcome was not at fault, and the caller keeps it for another try.
    """
    try:
        return outcome, (yield write(outcome))
    except DatabaseError as error:
        if not is_permanent(error):
            raise
        dead = transitions.refused(outcome.job, error)
    return dead, (yield write(dead))


def extend(ports: Ports, extension: ExtendLease) -> Op[bool]:
    held = yield from ports.settlement.extend(extension)
    if not held and extension.job.concurrency_key is not None:
        yield from _let_go(ports, extension.job)
    return held


def delete(ports: Ports, queue: str, deleting: Op[list[JobRow]]) -> Op[int]:
    """For a cancel or a purge."""
    yield ATOMIC
    deleted = yield from deleting
    yield from vacate(ports, concurrency.vacated_by_deleting(deleted))
    if deleted:
        yield Topic("results", queue)
    return len(deleted)


def vacate(ports: Ports, vacancies: Sequence[KeyRecheck]) -> Op[None]:
    if vacancies:
        yield from ports.slots.vacate(vacancies)
        yield from {Topic("jobs", vacancy.queue) for vacancy in vacancies}


def _let_go(ports: Ports, job: JobRow) -> Op[None]:
    """The holder now knows that its claim is gone. If that was by a cancel, its slot is free."""
    if (yield from ports.slots.let_go(job)):
        yield Topic("jobs", job.queue)


def settle_all(ports: Ports, outcomes: Sequence[Transition]) -> Procedure[int]:
    """How many were held. Those in someone's open transaction are waited for once the rest are committed."""
    written: BatchResult = yield settle_unlocked(ports, outcomes)
    count = len(written.done)
    for outcome in outcomes:
        if outcome.job.hold in written.deferred:
            count += yield settle(ports, outcome)
    return count


def _topics(outcomes: Iterable[Transition]) -> Iterable[Topic]:
    moves = {(outcome.job.queue, outcome.phase) for outcome in outcomes if isinstance(outcome, SetState)}
    for queue, phase in moves:
        yield Topic("results" if phase in ("done", "dead") else "jobs", queue)
