"""Writing the outcomes that the domain decides, and waking whoever they concern."""

from collections.abc import Iterable, Sequence

from alkstore_app.flows import Flow
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.jobs import Written
from alkstore_domain.ports.running import Op
from alkstore_domain.ports.waking import Topic
from alkstore_domain.transitions import Move, Outcome


def settle(ports: Ports, outcome: Outcome) -> Op[bool]:
    held = yield from ports.settlement.settle(outcome)
    if held and isinstance(outcome, Move):
        yield from _topics([outcome])
    return held


def settle_unlocked(ports: Ports, outcomes: Sequence[Outcome]) -> Op[Written]:
    written = yield from ports.settlement.settle_unlocked(outcomes)
    yield from _topics(outcomes)
    return written


def settle_all(ports: Ports, outcomes: Sequence[Outcome]) -> Flow[int]:
    """How many were held. Those in someone's open transaction are waited for once the rest are committed."""
    written: Written = yield settle_unlocked(ports, outcomes)
    count = len(written.done)
    for outcome in outcomes:
        if outcome.job.hold in written.deferred:
            count += yield settle(ports, outcome)
    return count


def _topics(outcomes: Iterable[Outcome]) -> Iterable[Topic]:
    moves = {(outcome.job.queue, outcome.phase) for outcome in outcomes if isinstance(outcome, Move)}
    for queue, phase in moves:
        yield Topic("results" if phase in ("done", "dead") else "jobs", queue)
