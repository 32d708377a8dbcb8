"""What others do to a run: send it a signal, read its steps, and run it again."""

from typing import Any

from returns.result import Result

from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.jobs.edit import cancel_children, edit_jobs
from alkstore_app.services.limits.concurrency import add_rechecks
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import Duplicate, InvalidArgument
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import ENDED
from alkstore_domain.jobs.keys import WAKE_KEY
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.values.codec import Codec
from alkstore_domain.workflows import steps
from alkstore_domain.workflows.steps import Step


def send(ports: Ports, codec: Codec[Any], job_id: int, name: str, payload: object, key: str | None) -> Op[bool]:
    signal: Decision[tuple[str, str | None, str]] = Result.do(
        (signal_name, checked_key, text)
        for signal_name in validation.name("signal name", name)
        for checked_key in validation.optional(validation.key, "key", key)
        for text in codec.encode(payload)
    )
    return _send(ports, job_id, *unwrap(signal))


def _send(ports: Ports, job_id: int, name: str, key: str | None, payload: str) -> Op[bool]:
    yield ATOMIC
    yield from ports.workflows.require_primary()
    queue = (yield from ports.waits.queues([job_id])).get(job_id)
    if queue is None or not (yield from ports.waits.live([job_id])):
        return False
    yield from ports.waits.send(job_id, name, key, payload)
    yield from add_rechecks(ports, [KeyRecheck(queue, WAKE_KEY, job_id)])
    return True


def list_steps(ports: Ports, job_id: int) -> Op[list[Step]]:
    return list(map(steps.view, (yield from ports.workflows.steps(job_id))))


def retry(ports: Ports, queue: str, job_id: int, from_step: str | None, occurrence: int = 0) -> Procedure[bool]:
    """`occurrence` picks a later call of that name than the first."""
    name = unwrap(validation.optional(validation.name, "from_step", from_step))
    try:
        op = (
            edit_jobs(ports, queue, [job_id], transitions.requeue)
            if name is None
            else _rerun(ports, queue, job_id, name, occurrence)
        )
        return bool((yield op))
    except Duplicate:  # a job with its unique key was added at the same moment
        return False


def _rerun(ports: Ports, queue: str, job_id: int, name: str, occurrence: int) -> Op[int]:
    yield ATOMIC
    if not any(job.phase in ENDED for job in (yield from ports.jobs.lock(queue, [job_id]))):
        return 0
    recorded = yield from ports.workflows.steps(job_id)
    first = next((step for step in recorded if step.name == name and step.occurrence >= occurrence), None)
    if first is None:
        raise InvalidArgument(f"job {job_id} has recorded no step named {name!r}; steps() lists those that it has")
    if changed := (yield from edit_jobs(ports, queue, [job_id], transitions.rerun)):
        yield from ports.workflows.forget(job_id, first.number)
        # The run will spawn these again, and no join or cancel could reach the old ones.
        yield from cancel_children(
            ports, [steps.spawned(step) for step in recorded if step.kind == "spawn" and step.number >= first.number]
        )
    return changed
