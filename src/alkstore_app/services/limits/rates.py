"""Pausing and throttling queues, and rate limits for anything else."""

from collections.abc import Callable

from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.limits import rate_limit
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateLimit
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import SECOND, Duration


def change_gate(ports: Ports, queue: str, change: Callable[[QueueControl], QueueControl]) -> Op[None]:
    yield ATOMIC
    yield from ports.gates.store(queue, change((yield from ports.gates.lock_to_change(queue))))
    yield Topic("jobs", queue)


def rate_delay(ports: Ports, name: str, limit: int, per: Duration, burst: int) -> Op[float]:
    return _take_slot(ports, validation.name("rate name", name), unwrap(rate_limit.rate(limit, per, burst)))


def _take_slot(ports: Ports, name: str, rate: RateLimit) -> Op[float]:
    yield ATOMIC
    debt = yield from ports.rates.lock(name)
    wait, owed = rate_limit.take_slot(rate, debt, (yield from ports.upkeep.now()))
    if owed != debt:
        yield from ports.rates.store(name, owed)
    return wait / SECOND
