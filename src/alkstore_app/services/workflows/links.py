"""What a job's transition means for its steps and for its parent. It is written in the transition's transaction."""

from collections.abc import Sequence

from alkstore_app.services.limits.concurrency import add_rechecks
from alkstore_app.services.workflows.waking import wait_is_over
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.keys import WAKE_KEY
from alkstore_domain.jobs.transitions import DeleteJob, SetState, Transition
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.workflows import waits

# Maintenance looks at this many runs at a time.
_SWEEP_BATCH = 100


def after_transitions(ports: Ports, written: Sequence[Transition]) -> Op[None]:
    rechecks = []
    for each in written:
        if isinstance(each, SetState) and each.wait is not None and each.wait.kind != "sleep":
            rechecks.append(KeyRecheck(each.job.queue, WAKE_KEY, each.job.id))
        if isinstance(each, SetState) and each.fatal_step is not None and each.phase == "dead":
            yield from ports.workflows.mark_fatal(each.job.id, each.fatal_step)
    if deleted := [each.job.id for each in written if isinstance(each, DeleteJob) and each.job.is_workflow]:
        yield from ports.workflows.delete(deleted)
    if children := [each for each in written if each.job.parent_id is not None]:
        rechecks += yield from _tell_parents(ports, children)
    yield from add_rechecks(ports, rechecks)


def _tell_parents(ports: Ports, children: Sequence[Transition]) -> Op[list[KeyRecheck]]:
    parents = yield from ports.waits.queues(list({each.job.parent_id or 0 for each in children}))
    now = 0 if all(each.reason is Reason.DONE for each in children) else (yield from ports.now())
    outcomes = {
        (parent, each.job.id): outcome
        for each in children
        if (parent := each.job.parent_id or 0) in parents and (outcome := waits.outcome_of(each, now)) is not None
    }
    if outcomes:
        yield from ports.waits.store_outcomes(outcomes)
    return [KeyRecheck(parents[parent], WAKE_KEY, parent) for parent in {parent for parent, _ in outcomes}]


def sweep_runs(ports: Ports) -> Op[None]:
    """A signal can commit after its job was deleted. And 1.0 deletes jobs and rechecks, and tells no one."""
    if not (owners := (yield from ports.workflows.next_owners(_SWEEP_BATCH))):
        return
    queues = yield from ports.waits.queues(owners)
    rechecks = []
    for job_id, wait in (yield from ports.waits.waiting(list(queues))).items():
        if (yield from wait_is_over(ports, job_id, wait)):
            rechecks.append(KeyRecheck(queues[job_id], WAKE_KEY, job_id))
    yield from add_rechecks(ports, rechecks)
    if orphans := [job_id for job_id in owners if job_id not in queues]:
        yield from ports.workflows.delete(orphans)
