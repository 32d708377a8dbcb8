"""Changing jobs by id: lock them, let a pure function decide, and write. Cancel, requeue and purge use it."""

from collections.abc import Sequence

from alkstore_app.services.jobs.enqueue import live_duplicate
from alkstore_app.services.limits.concurrency import add_rechecks
from alkstore_app.services.workflows.links import after_transitions
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import ENDED, JobRow
from alkstore_domain.jobs.transitions import DeleteJob, Editor
from alkstore_domain.limits import concurrency
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.workflows.steps import Spawned, spawned


def edit_jobs(ports: Ports, queue: str, ids: Sequence[int], decide: Editor) -> Op[int]:
    """Returns how many of these jobs it changed. A live job that is deleted takes its live children with it."""
    yield ATOMIC
    changed, spawns = yield from _edit(ports, queue, ids, decide)
    yield from cancel_children(ports, spawns)
    return changed


def cancel_children(ports: Ports, spawns: list[Spawned]) -> Op[None]:
    """Those that are live, with their own children."""
    while spawns:
        queue, ids = spawns.pop()
        for start in range(0, len(ids), MAINTENANCE_BATCH):
            spawns += (yield from _edit(ports, queue, ids[start : start + MAINTENANCE_BATCH], transitions.cancel))[1]


def _edit(ports: Ports, queue: str, ids: Sequence[int], decide: Editor) -> Op[tuple[int, list[Spawned]]]:
    jobs = yield from ports.jobs.lock(queue, ids)
    now = yield from ports.now()
    updated, deleted, spawns = [], [], list[Spawned]()
    for job in jobs:
        edit = decide(job, now)
        if isinstance(edit, DeleteJob):
            deleted.append(job)
            if job.is_workflow and job.phase not in ENDED:
                spawns += map(spawned, (yield from ports.workflows.spawns(job.id)))
        elif edit is not None and (yield from _may_have_key(ports, job, edit)):
            yield from ports.jobs.update(edit)
            updated.append(edit)
            if job.is_workflow and job.phase == "dead":
                yield from ports.workflows.forget(job.id, None)
    if deleted:
        yield from ports.jobs.delete([job.id for job in deleted])
        yield from after_transitions(ports, [DeleteJob(job, Reason.CANCELLED) for job in deleted if job.is_linked])
    yield from add_rechecks(
        ports, concurrency.rechecks_after_change(updated) + concurrency.rechecks_after_delete(deleted)
    )
    if updated:
        yield Topic("jobs", queue)
    if deleted or any(job.phase in ENDED for job in updated):
        yield Topic("results", queue)
    return len(updated) + len(deleted), spawns


def _may_have_key(ports: Ports, job: JobRow, edit: JobRow) -> Op[bool]:
    if job.unique_key is None or not transitions.needs_unique_key(job, edit):
        return True
    return (yield from live_duplicate(ports, job.queue, job.unique_key)) is None
