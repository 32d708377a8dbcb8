"""Pausing and throttling queues, and rate limits for anything else."""

from collections.abc import Callable

from alkstore_domain import validation
from alkstore_domain.decisions import both, unwrap
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, rate_limit
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import SECOND, Duration


def change_control(ports: Ports, queue: str, change: Callable[[QueueControl], QueueControl]) -> Op[None]:
    yield ATOMIC
    yield from ports.controls.store(queue, change((yield from ports.controls.lock_to_change(queue))))
    yield Topic("jobs", queue)


def rate_delay(ports: Ports, name: str, limit: int, per: Duration, burst: int) -> Op[float]:
    return _try_take(ports, *unwrap(both(validation.name("rate name", name), rate_limit(limit, per, burst))))


def _try_take(ports: Ports, name: str, rate: RateLimit) -> Op[float]:
    yield ATOMIC
    before = yield from ports.rate_limits.lock(name)
    wait, after = rate.try_take(before, (yield from ports.now()))
    if after != before:
        yield from ports.rate_limits.store(name, after)
    return wait / SECOND
