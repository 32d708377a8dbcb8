"""Pausing and throttling queues, and rate limits for anything else."""

from collections.abc import Callable

from alkstore_domain import checks, rates
from alkstore_domain.gates import Gate
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.running import ATOMIC, Op
from alkstore_domain.ports.waking import Topic
from alkstore_domain.rates import Rate
from alkstore_domain.results import accepted
from alkstore_domain.timing import SECOND, Duration


def change_gate(ports: Ports, queue: str, change: Callable[[Gate], Gate]) -> Op[None]:
    yield ATOMIC
    yield from ports.gates.store(queue, change((yield from ports.gates.lock_to_change(queue))))
    yield Topic("jobs", queue)


def rate_delay(ports: Ports, name: str, limit: int, per: Duration, burst: int) -> Op[float]:
    return _take_slot(ports, checks.name("rate name", name), accepted(rates.rate(limit, per, burst)))


def _take_slot(ports: Ports, name: str, rate: Rate) -> Op[float]:
    yield ATOMIC
    debt = yield from ports.rates.lock(name)
    wait, owed = rates.take_slot(rate, debt, (yield from ports.upkeep.now()))
    if owed != debt:
        yield from ports.rates.store(name, owed)
    return wait / SECOND
