"""Polling many queues together. The cost follows the queues that hold jobs, or those asked about if they are fewer."""

from collections.abc import Container, Set

from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.worker.fetch_policy import Findings

# Reading this many queues by name is quicker than first asking which hold jobs.
_FEW_QUEUES = 8


def survey(ports: Ports, queues: Set[str], already_due: Container[str]) -> Op[Findings]:
    occupied: list[str] = []
    if len(queues) > _FEW_QUEUES:
        occupied = yield from ports.claims.occupied_queues(len(queues) + 1)
        if len(distinct := set(occupied)) <= len(queues):  # otherwise the limit may have cut the list short
            queues = distinct & queues
    names = sorted(queue for queue in queues if queue not in already_due)
    snapshots = (yield from ports.claims.snapshots(names)) if names else {}
    return Findings.of(snapshots, max(len(occupied), len(names)))
