"""Choosing jobs under concurrency keys, inside one claim's transaction."""

from collections.abc import Iterable

from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, claim_order
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits import concurrency
from alkstore_domain.limits.concurrency import KEY_BATCH, PARK_BATCH, Partition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class KeyedClaim:
    def __init__(self, ports: Ports, queue: str, now: Micros) -> None:
        self._ports = ports
        self._queue = queue
        self._now = now
        self._tried: set[str] = set()
        # For the keys whose locks this transaction holds.
        self._running: dict[str, int] = {}
        self._may_park = PARK_BATCH

    def fill_vacancies(self) -> Op[int]:
        """Bring back the parked jobs that now have room. Returns how many vacancies that dealt with."""
        ports, queue = self._ports, self._queue
        vacancies = yield from ports.slots.lock_vacancies(queue, self._now, MAINTENANCE_BATCH)
        yield from self._lock(key for _, key in vacancies)
        keys = self._running.keys() & {key for _, key in vacancies}
        if not keys:
            return 0
        short = set()
        for lane in (yield from ports.slots.parked_lanes(queue, keys)):
            room = concurrency.room(lane, self._running[lane.key])
            if room and (yield from ports.slots.unpark(queue, lane, room)) < room:
                short.add(lane)
        if short:
            # What is still parked there is in someone's open transaction, which may yet roll back.
            still_parked = yield from ports.slots.parked_lanes(queue, {lane.key for lane in short})
            keys -= {lane.key for lane in short.intersection(still_parked)}
        filled = [vacancy for vacancy, key in vacancies if key in keys]
        yield from ports.slots.delete_vacancies(filled)
        return len(filled)

    def take(self, plan: ClaimRequest, n: int) -> Op[list[JobRow]]:
        """The first `n` jobs that have room. Full lanes that it meets are parked, so that no later claim does."""
        claims = self._ports.claims
        taken: list[JobRow] = []
        closed: set[Partition] = set()
        keys_before, window = len(self._tried), n
        while len(taken) < n and len(self._tried) - keys_before < KEY_BATCH:
            candidates = yield from claims.lock_ready(plan, window, self._now, closed)
            considered = concurrency.within_key_budget(candidates)
            yield from self._lock(candidate.key for candidate in considered if candidate.key is not None)
            admission = concurrency.admit(considered, self._running, n - len(taken))
            self._running = admission.running
            if admission.admitted:
                taken += yield from claims.take(plan, admission.admitted, self._now)
            for lane in admission.full:
                if self._may_park:
                    self._may_park -= yield from self._ports.slots.park(self._queue, lane, self._may_park)
            closed |= admission.full | admission.contended
            if len(candidates) < window:
                break
            window = max(n, min(window * 2, KEY_BATCH))
        return sorted(taken, key=claim_order)

    def _lock(self, keys: Iterable[str]) -> Op[None]:
        if new := set(keys) - self._tried:
            self._tried |= new
            self._running |= yield from self._ports.slots.lock_keys(self._queue, new, self._now)
