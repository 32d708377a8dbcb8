"""Claiming from a queue that has fair keys, inside one claim's transaction."""

from collections import Counter

from alkstore_app.services.limits.concurrency import KeyedClaim
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits import fairness
from alkstore_domain.limits.fairness import NO_KEY, ListKeys, Take
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op


def claim_fairly(
    ports: Ports, keyed: KeyedClaim, request: ClaimRequest, n: int, priority: int | None
) -> Op[list[JobRow]]:
    """Claims from `priority` first, and then from each lower one."""
    claimed: list[JobRow] = []
    while priority is not None:
        steps = fairness.take_turns((yield from ports.fairness.turn(request.queue, priority)), n - len(claimed))
        answer: object = None
        try:
            while True:
                match steps.send(answer):
                    case ListKeys() as asked:
                        answer = yield from ports.fairness.list_keys(request.queue, priority, asked)
                    case Take(keys):
                        answer = yield from keyed.claim_by_fair_key(request, priority, Counter(keys))
        except StopIteration as finished:
            jobs, turn = finished.value
        claimed += jobs
        if len(claimed) == n:
            yield from ports.fairness.save_turn(request.queue, priority, turn, jobs[-1].fair_key or NO_KEY)
            break
        yield from ports.fairness.save_turn(request.queue, priority, None, NO_KEY)
        priority = yield from ports.fairness.top_priority(request.queue, below=priority)
    return claimed
