"""Choosing jobs under concurrency keys, inside one claim's transaction."""

from collections.abc import Iterable, Sequence

from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, claim_order
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits import concurrency
from alkstore_domain.limits.concurrency import KEY_BATCH, PARK_BATCH, KeyRecheck, Partition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import Micros


class KeyedClaim:
    def __init__(self, ports: Ports, queue: str, now: Micros) -> None:
        self._claims = ports.claims
        self._keys = ports.concurrency
        self._queue = queue
        self._now = now
        self._tried: set[str] = set()
        # How many jobs run under each of the keys whose locks this transaction holds.
        self._running: dict[str, int] = {}
        self._may_park = PARK_BATCH

    def recheck(self) -> Op[int]:
        """Unpark the jobs whose keys have free slots now. Returns how many rechecks that dealt with."""
        rechecks = yield from self._keys.lock_rechecks(self._queue, self._now, MAINTENANCE_BATCH)
        yield from self._lock(key for _, key in rechecks)
        keys = self._running.keys() & {key for _, key in rechecks}
        if not keys:
            return 0
        unfilled = set()
        for partition in (yield from self._keys.parked_partitions(self._queue, keys)):
            free = partition.free_slots(self._running[partition.key])
            if free and (yield from self._keys.unpark(self._queue, partition, free)) < free:
                unfilled.add(partition)
        if unfilled:
            # A job that is still parked there is locked by a transaction that may roll back, so its recheck stays.
            still_parked = yield from self._keys.parked_partitions(self._queue, {each.key for each in unfilled})
            keys -= {partition.key for partition in unfilled.intersection(still_parked)}
        done = [recheck for recheck, key in rechecks if key in keys]
        yield from self._keys.delete_rechecks(done)
        return len(done)

    def claim(self, request: ClaimRequest, n: int) -> Op[list[JobRow]]:
        """The first `n` jobs that have a free slot. It parks the full partitions that it meets."""
        claimed: list[JobRow] = []
        excluded: set[Partition] = set()
        keys_before, window = len(self._tried), n
        while len(claimed) < n and len(self._tried) - keys_before < KEY_BATCH:
            candidates = yield from self._claims.lock_ready(request, window, self._now, excluded)
            considered = concurrency.within_key_budget(candidates)
            yield from self._lock(candidate.key for candidate in considered if candidate.key is not None)
            admission = concurrency.admit(considered, self._running, n - len(claimed))
            self._running = admission.running
            if admission.admitted:
                claimed += yield from self._claims.claim(request, admission.admitted, self._now)
            for partition in admission.full:
                if self._may_park:
                    self._may_park -= yield from self._keys.park(self._queue, partition, self._may_park)
            excluded |= admission.full | admission.contended
            if len(candidates) < window:
                break
            window = max(n, min(window * 2, KEY_BATCH))
        return sorted(claimed, key=claim_order)

    def _lock(self, keys: Iterable[str]) -> Op[None]:
        if new := set(keys) - self._tried:
            self._tried |= new
            self._running |= yield from self._keys.lock_keys(self._queue, new, self._now)


def add_rechecks(ports: Ports, rechecks: Sequence[KeyRecheck]) -> Op[None]:
    if rechecks:
        yield from ports.concurrency.add_rechecks(rechecks)
        yield from {Topic("jobs", recheck.queue) for recheck in rechecks}
