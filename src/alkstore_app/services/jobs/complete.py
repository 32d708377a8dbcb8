"""Writing the transitions that the domain decides, and waking whoever they concern."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.limits.concurrency import add_rechecks
from alkstore_app.services.workflows.links import after_transitions
from alkstore_domain.errors import DatabaseError, is_permanent
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import ENDED, JobRow
from alkstore_domain.jobs.transitions import ExtendLease, SetState, Transition
from alkstore_domain.limits import concurrency
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")


def complete(ports: Ports, transition: Transition) -> Op[bool]:
    """Returns whether the claim was still held."""
    job = transition.job
    if type(transition) is SetState and transition.fails_attempt:
        transition = transition.with_history((yield from ports.now()))
    limit_key, is_linked = job.limit_key, job.is_linked
    if limit_key is not None or is_linked:
        yield ATOMIC
    held = yield from ports.completions.complete(transition)
    if is_linked and held:
        yield from after_transitions(ports, [transition])
    if limit_key is not None:
        yield from add_rechecks(ports, concurrency.rechecks_after_change([job])) if held else _release_slot(ports, job)
    if held and isinstance(transition, SetState):
        yield from _topics([transition])
    return held


def complete_skip_locked(ports: Ports, batch: Sequence[Transition]) -> Op[BatchResult]:
    if [each for each in batch if type(each) is SetState and each.error is not None and each.fails_attempt]:
        now = yield from ports.now()
        batch = [each.with_history(now) if isinstance(each, SetState) else each for each in batch]
    keyed = [job for each in batch if (job := each.job).concurrency_key or job.sequence_key]
    linked = [each for each in batch if each.job.parent_id or each.job.is_workflow]
    if keyed or linked:
        yield ATOMIC
    result = yield from ports.completions.complete_skip_locked(batch)
    if linked:
        yield from after_transitions(ports, [each for each in linked if each.job.claim_key in result.applied])
    if keyed:
        changed = (job for job in keyed if job.claim_key in result.applied)
        yield from add_rechecks(ports, concurrency.rechecks_after_change(changed))
        for job in keyed:
            if job.claim_key not in result.applied and job.claim_key not in result.skipped:
                yield from _release_slot(ports, job)
    yield from _topics(batch)
    return result


def ack_and_claim(
    ports: Ports, acks: Sequence[Transition], request: ClaimRequest
) -> Op[tuple[BatchResult, list[JobRow]]]:
    """For a batch that `are_simple_acks`. It claims nothing if the queue needs the slow path."""
    written_and_claimed = yield from ports.ack_and_claim(acks, request)
    yield from _topics(acks)
    return written_and_claimed


def complete_all(ports: Ports, batch: Sequence[Transition]) -> Procedure[int]:
    """Returns how many were held. Rows that others have locked are waited for once the rest are committed."""
    result: BatchResult = yield complete_skip_locked(ports, batch)
    count = len(result.applied)
    for transition in batch if result.skipped else ():
        if transition.job.claim_key in result.skipped:
            count += yield complete(ports, transition)
    return count


def write_or_fail(write: Callable[[Transition], Op[T]], transition: Transition) -> Procedure[tuple[Transition, T]]:
    """Write a transition or, if the database refuses it, make the job dead with that cause. Returns which it wrote.

    If the second write fails too, the transition was not at fault, and the caller keeps it for another try.
    """
    try:
        return transition, (yield write(transition))
    except DatabaseError as error:
        if not is_permanent(error):
            raise
        dead = transitions.refused(transition.job, error)
    return dead, (yield write(dead))


def extend(ports: Ports, extension: ExtendLease) -> Op[bool]:
    held = yield from ports.completions.extend(extension)
    if not held and extension.job.limit_key is not None:
        yield from _release_slot(ports, extension.job)
    return held


def _release_slot(ports: Ports, job: JobRow) -> Op[None]:
    """The holder now knows that its claim is gone. If a cancel took it, the key's slot is free from here on."""
    if (yield from ports.concurrency.release_slot(job)):
        yield Topic("jobs", job.queue)


def _topics(batch: Iterable[Transition]) -> Op[None]:
    for queue, ends in {(each.job.queue, each.phase in ENDED) for each in batch if isinstance(each, SetState)}:
        yield Topic("results" if ends else "jobs", queue)
