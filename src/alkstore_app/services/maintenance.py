"""What time alone makes necessary: taking back lapsed claims, expiring jobs, and deleting old ones."""

import logging
from collections.abc import Callable, Container, Sequence
from functools import partial

from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.jobs.complete import settle_unlocked
from alkstore_app.services.limits.concurrency import KeyedClaim
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH
from alkstore_domain.jobs.job import STATE_OF, ClaimKey, JobState
from alkstore_domain.jobs.transitions import SetState, Transition
from alkstore_domain.locks import EXPIRED_LOCK_RETENTION
from alkstore_domain.monitoring.records import COUNTS_RETENTION, WORKER_RETENTION
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

log = logging.getLogger("alkstore.worker")

MAINTAIN_EVERY_S = 10.0


def take_back_lapsed(ports: Ports, queue: str, ours: Container[ClaimKey]) -> Op[int]:
    """Claims that are `ours` are renewed instead: after a stall, a worker must not rob itself."""
    yield ATOMIC
    lapsed = yield from ports.upkeep.lock_lapsed(queue, MAINTENANCE_BATCH)
    running = [job for job in lapsed if job.hold in ours]
    abandoned = set(lapsed).difference(running)
    yield from ports.settlement.extend_unlocked([unwrap(transitions.heartbeat(job)) for job in running])
    yield from settle_overdue(ports, [unwrap(transitions.take_back(job)) for job in abandoned])
    return len(abandoned)


def expire_overdue(ports: Ports, queue: str) -> Op[int]:
    yield ATOMIC
    expired = yield from ports.upkeep.lock_expired(queue, MAINTENANCE_BATCH)
    yield from settle_overdue(ports, [unwrap(transitions.expire(job)) for job in expired])
    return len(expired)


def settle_overdue(ports: Ports, outcomes: Sequence[Transition]) -> Op[None]:
    """For locked jobs that lapsed or expired. No handler ends them, so they are logged here."""
    yield from settle_unlocked(ports, outcomes)
    for outcome in outcomes:
        assert isinstance(outcome, SetState)
        state = STATE_OF[outcome.phase]
        level = logging.ERROR if state is JobState.DEAD else logging.WARNING
        log.log(level, "job %d in %r: %s, so it is %s", outcome.job.id, outcome.job.queue, outcome.error, state)


def maintain(ports: Ports, ours: Container[ClaimKey] = ()) -> Procedure[int]:
    """Each batch is a transaction of its own, so that other writers get their turns."""
    changed = 0
    for queue in (yield ports.upkeep.overdue_queues()):
        changed += yield from until_done(partial(take_back_lapsed, ports, queue, ours))
        changed += yield from until_done(partial(expire_overdue, ports, queue))
    for queue in (yield ports.slots.queues_with_vacancies()):
        yield from until_done(partial(_fill_vacancies, ports, queue))
    yield from until_done(partial(ports.rates.forget_paid, MAINTENANCE_BATCH))
    yield ports.notifier.prune()
    yield ports.roster.forget(WORKER_RETENTION, COUNTS_RETENTION)
    yield ports.locks.forget(EXPIRED_LOCK_RETENTION)
    changed += yield from until_done(partial(ports.upkeep.prune, MAINTENANCE_BATCH))
    yield ports.upkeep.tidy()
    return changed


def _fill_vacancies(ports: Ports, queue: str) -> Op[int]:
    """Claims do this too. Here it clears what a queue's last jobs left behind."""
    yield ATOMIC
    yield Topic("jobs", queue)
    return (yield from KeyedClaim(ports, queue, (yield from ports.upkeep.now())).fill_vacancies())


def until_done(batch: Callable[[], Op[int]]) -> Procedure[int]:
    total = 0
    while (count := (yield batch())) == MAINTENANCE_BATCH:
        total += count
    return int(total + count)
