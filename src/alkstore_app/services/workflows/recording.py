"""A run's records. A write is one transaction, guarded by the claim's token, and can be repeated after a lost reply."""

import json
from collections.abc import Sequence

from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_domain.errors import ClaimLost
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.units import Micros, When
from alkstore_domain.workflows import steps, waits
from alkstore_domain.workflows.steps import ChildOutcome, Spawned, StepResult, StepRow


def load(ports: Ports, job: JobRow) -> Op[list[StepRow]]:
    """What a replay skips. A step that is missing here runs again."""
    yield from ports.workflows.require_primary()
    return (yield from ports.workflows.steps(job.id))


def record(ports: Ports, job: JobRow, step: StepRow, took: Micros | None = None) -> Op[StepRow]:
    if (changed := steps.after_recording(job)) is not job:
        yield ATOMIC
        yield from ports.workflows.store_attempts(changed)
    if not (yield from ports.workflows.record(job, step, took)):
        raise ClaimLost("this job was cancelled, rescued or already acked, so it can record nothing more")
    return step


def record_batch(ports: Ports, batch: Sequence[StepResult]) -> Op[set[int]]:
    """`record` for many runs, without waiting for a locked job. Returns the positions of the results that it stored."""
    # A run that lost its claim may be in one batch with its successor. Only one token for each job is tried.
    jobs = {result.job.id: result.job for result in batch}
    if changed := [after for job in jobs.values() if (after := steps.after_recording(job)) is not job]:
        yield ATOMIC
        for skipped in {job.id for job in changed} - (yield from ports.workflows.store_attempts_skip_locked(changed)):
            del jobs[skipped]
    tried = {position: result for position, result in enumerate(batch) if jobs.get(result.job.id) is result.job}
    stored = yield from ports.workflows.record_skip_locked(list(tried.values()))
    return {position for position, (job, step, _) in tried.items() if (job.id, step.number) in stored}


def spawn(ports: Ports, job: JobRow, call: StepRow, queue: str, children: Sequence[NewJob]) -> Op[StepRow]:
    yield ATOMIC
    if (stored := (yield from ports.workflows.step(job.id, call.number))) is not None:
        return (yield from record(ports, job, stored))  # the guard fails if another worker stored it
    ids = yield from enqueue(ports, children)
    return (yield from record(ports, job, call._replace(result=json.dumps(Spawned(queue, ids)._asdict())), 0))


def check_wait(
    ports: Ports, job: JobRow, call: StepRow, until: When | None, child_ids: Sequence[int] = ()
) -> Op[tuple[StepRow, Micros]]:
    """Begin a wait or look at it again, and end it if it is over. Returns it, and the time."""
    yield ATOMIC
    stored = yield from ports.workflows.step(job.id, call.number)
    now = yield from ports.now()
    if stored is not None and stored.ended_at is not None:
        return (yield from record(ports, job, stored)), now  # the guard fails if another worker stored it
    wait = stored or waits.begin_wait(call, until, now)
    signal = (yield from ports.waits.next_signal(job.id, call.name)) if call.kind == "receive" else None
    live = (yield from ports.waits.live(child_ids)) if child_ids else []
    result = None
    if signal is not None and waits.accepts(wait, signal):
        result = signal.payload
    elif call.kind == "join" and not live:
        result = json.dumps((yield from _outcomes(ports, job, child_ids)))
    wait = waits.end_wait(wait, result, now)
    # Written even if nothing has changed, because that takes the guard before the writes below.
    yield from record(ports, job, wait)
    if signal is not None and result is not None:
        yield from ports.waits.mark_read(signal, wait)
    if live and wait.ended_at is None:
        yield from ports.waits.await_children(job.id, live)
    return wait, now


def reject_signal(ports: Ports, job: JobRow, wait: StepRow) -> Op[StepRow]:
    """Apart from `check_wait`, because decoding a payload runs the user's code, which must hold no lock."""
    yield ATOMIC
    yield from record(ports, job, wait)
    yield from ports.waits.mark_rejected(job.id, wait)
    return wait


def _outcomes(ports: Ports, parent: JobRow, child_ids: Sequence[int]) -> Op[list[ChildOutcome]]:
    stored = yield from ports.waits.outcomes(parent.id, min(child_ids, default=0), max(child_ids, default=0))
    # A worker of 1.0 stores no outcome, but the child's own row may still be there.
    missing = [job_id for job_id in child_ids if job_id not in stored]
    for job_id, queue in (yield from ports.waits.queues(missing)).items() if missing else ():
        if (child := (yield from ports.jobs.get(queue, job_id))) is not None:
            stored[job_id] = waits.ended_as(child)
    return [stored.get(job_id) or ChildOutcome(None, "{}") for job_id in child_ids]
