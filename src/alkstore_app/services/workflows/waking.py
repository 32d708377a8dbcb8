"""Waking the jobs whose waits are over, inside a claim's or maintenance's transaction."""

from collections.abc import Collection, Sequence

from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Wait
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros
from alkstore_domain.workflows import waits


def wake_if_over(ports: Ports, job_ids: Collection[int], now: Micros) -> Op[set[int]]:
    """Returns the jobs that it could not look at, because another transaction has them locked."""
    waiting = yield from ports.waits.waiting(list(job_ids))
    locked = (yield from ports.jobs.lock_skip_locked(list(waiting))) if waiting else []
    for job in locked:
        if job.wait is not None and (yield from wait_is_over(ports, job.id, job.wait, trim=True)):
            yield from ports.jobs.update(transitions.wake(job, now))
    return waiting.keys() - {job.id for job in locked}


def wake_at_deadline(ports: Ports, job_ids: Sequence[int], now: Micros) -> Op[None]:
    for job in (yield from ports.jobs.lock_skip_locked(job_ids)) if job_ids else ():
        yield from ports.jobs.update(transitions.wake(job, now))


def wait_is_over(ports: Ports, job_id: int, wait: Wait, *, trim: bool = False) -> Op[bool]:
    """Only the holder of the job's lock may `trim` the children that it awaits."""
    signal = (yield from ports.waits.next_signal(job_id, wait.name)) if wait.kind == "receive" else None
    child = (yield from ports.waits.first_live_child(job_id)) if wait.kind == "join" else None
    if trim and child is not None:
        yield from ports.waits.stop_awaiting(job_id, child)
    return waits.is_over(wait, has_signal=signal is not None, has_live_child=child is not None)
