"""What time alone makes necessary: rescuing lapsed claims, expiring jobs, and deleting old rows."""

import itertools
import logging
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import islice

from alkstore_app.runtime.loggers import worker_log
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.jobs.complete import complete_skip_locked
from alkstore_app.services.limits.concurrency import KeyedClaim, add_rechecks
from alkstore_app.services.workflows.links import sweep_runs
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH
from alkstore_domain.jobs.envelope import task_of
from alkstore_domain.jobs.job import STATE_OF, ClaimKey
from alkstore_domain.jobs.transitions import SetState
from alkstore_domain.limits.concurrency import KeyRecheck
from alkstore_domain.locks import EXPIRED_LOCK_RETENTION
from alkstore_domain.monitoring.records import COUNTS_RETENTION, WORKER_RETENTION
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

MAINTAIN_EVERY_S = 10.0
# This limit keeps one round of maintenance short after an upgrade.
_BACKFILL_BATCHES = 100
_BACKFILL_BYTES = 2**20


def rescue_lapsed(ports: Ports, queue: str, ours: Container[ClaimKey]) -> Op[int]:
    """Claims that are `ours` are renewed instead, so that a worker that has stalled does not rescue its own jobs."""
    yield ATOMIC
    lapsed = yield from ports.maintenance.lock_lapsed(queue, MAINTENANCE_BATCH)
    running = [job for job in lapsed if job.claim_key in ours]
    abandoned = set(lapsed).difference(running)
    yield from ports.completions.extend_skip_locked(list(map(transitions.heartbeat, running)))
    yield from complete_overdue(ports, list(map(transitions.rescue, abandoned)))
    return len(abandoned)


def expire_overdue(ports: Ports, queue: str) -> Op[int]:
    yield ATOMIC
    expired = yield from ports.maintenance.lock_expired(queue, MAINTENANCE_BATCH)
    yield from complete_overdue(ports, list(map(transitions.expire, expired)))
    return len(expired)


def complete_overdue(ports: Ports, batch: Sequence[SetState]) -> Op[None]:
    """For locked jobs that lapsed or expired. No handler ends them, so they are logged here."""
    yield from complete_skip_locked(ports, batch)
    for each in batch:
        level, job = logging.ERROR if each.ends else logging.WARNING, each.job
        worker_log.log(level, "job %d in %r: %s, so it is %s", job.id, job.queue, each.error, STATE_OF[each.phase])


def maintain(ports: Ports, ours: Container[ClaimKey] = ()) -> Procedure[int]:
    """Each batch is a transaction of its own, so that other writers get their turns."""
    changed = 0
    for queue in (yield ports.maintenance.overdue_queues()):
        changed += yield from in_batches(partial(rescue_lapsed, ports, queue, ours))
        changed += yield from in_batches(partial(expire_overdue, ports, queue))
    yield _recheck_stalled_sequences(ports)
    yield sweep_runs(ports)
    for queue in (yield ports.concurrency.queues_with_rechecks()):
        yield from in_batches(partial(_recheck_keys, ports, queue))
    yield from in_batches(partial(ports.rate_limits.prune, MAINTENANCE_BATCH))
    yield ports.notifier.prune()
    yield ports.workers.prune(WORKER_RETENTION, COUNTS_RETENTION)
    yield ports.locks.prune(EXPIRED_LOCK_RETENTION)
    changed += yield from in_batches(partial(_prune, ports))
    yield from backfill(ports, _BACKFILL_BATCHES)
    yield ports.maintenance.vacuum()
    return changed


def backfill(ports: Ports, batches: int | None = None) -> Procedure[int]:
    """Store the tasks of the jobs that 1.0 wrote. Until then their payloads are parsed whenever they are read."""
    examined = 0
    for _ in islice(itertools.count(), batches):
        if (batch := (yield ports.maintenance.unexamined(MAINTENANCE_BATCH, _BACKFILL_BYTES))) is None:
            break
        tasks = {job_id: task_of(payload) for job_id, payload in batch.payloads.items()}
        yield ports.maintenance.record_examined(tasks, batch.through)
        examined += len(tasks)
        if batch.is_last:  # or this would follow a running producer for ever
            break
    return examined


def _prune(ports: Ports) -> Op[int]:
    if ids := (yield from ports.maintenance.prune(MAINTENANCE_BATCH)):
        yield from ports.workflows.delete(ids)
    return len(ids)


def _recheck_stalled_sequences(ports: Ports) -> Op[None]:
    """A process of 1.0 can delete a sequence's job, or its recheck, and tell no one. This finds such keys later."""
    stalled = yield from ports.sequences.next_stalled(MAINTENANCE_BATCH)
    yield from add_rechecks(ports, [KeyRecheck(queue, key, 0) for queue, key in stalled])


def _recheck_keys(ports: Ports, queue: str) -> Op[int]:
    """Claims do this too. Here it clears the rechecks that a queue's last jobs left behind."""
    yield ATOMIC
    yield Topic("jobs", queue)
    return (yield from KeyedClaim(ports, queue, (yield from ports.now())).recheck())


def in_batches(batch: Callable[[], Op[int]]) -> Procedure[int]:
    total = 0
    while (count := (yield batch())) == MAINTENANCE_BATCH:
        total += count
    return int(total + count)
