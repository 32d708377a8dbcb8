"""Choosing jobs under concurrency keys and sequences, inside one claim's transaction."""

from collections import Counter
from collections.abc import Iterable, Sequence

from alkstore_app.services.workflows.waking import wake_if_over
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH, ClaimRequest, claim_order
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.keys import WAKE_KEY, is_sequence_key
from alkstore_domain.limits import concurrency, sequences
from alkstore_domain.limits.concurrency import KEY_BATCH, PARK_BATCH, Candidate, KeyRecheck, Partition
from alkstore_domain.limits.fairness import NO_KEY
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import Micros

# A backlog of rechecks for few keys, as after many enqueues with one order key, is cleared in one claim.
_MAX_RECHECK_BATCHES = 200
_FIRST_BLOCK_WINDOW = 20


class KeyedClaim:
    def __init__(self, ports: Ports, queue: str, now: Micros) -> None:
        self._ports = ports
        self._claims = ports.claims
        self._keys = ports.concurrency
        self._queue = queue
        self._now = now
        self._tried: set[str] = set()
        # How many jobs run under each of the keys whose locks this transaction holds.
        self._running: dict[str, int] = {}
        self._may_park = PARK_BATCH
        self._full: set[Partition] = set()
        self._excluded: set[Partition] = set()

    def recheck(self) -> Op[int]:
        """Unpark, unblock or wake the jobs that rechecks point to. Returns how many its last batch deleted."""
        for _ in range(_MAX_RECHECK_BATCHES):
            rechecks = yield from self._keys.lock_rechecks(self._queue, self._now, MAINTENANCE_BATCH)
            yield from self._lock(key for _, key, _, _ in rechecks if key != WAKE_KEY)
            keys = self._running.keys() & {key for _, key, _, _ in rechecks}
            in_sequence = set(filter(is_sequence_key, keys))
            keys -= (yield from self._unblock(in_sequence)) | (yield from self._unpark(keys - in_sequence))
            runs = {job_id for _, key, job_id, _ in rechecks if key == WAKE_KEY}
            runs -= (yield from wake_if_over(self._ports, runs, self._now)) if runs else set()
            # A run's recheck must outlive the transaction that wrote it, which may race another that it cannot see.
            # A key's recheck need not, because the key's lock is held until the commit.
            done = [
                row
                for row, key, job_id, is_unseen in rechecks
                if key in keys or (key == WAKE_KEY and job_id in runs and not is_unseen)
            ]
            if done:
                yield from self._keys.delete_rechecks(done)
            if len(done) < MAINTENANCE_BATCH or len(self._tried) >= KEY_BATCH:
                break
        return len(done)

    def _unpark(self, keys: set[str]) -> Op[set[str]]:
        """Like `_unblock`, it returns the keys whose jobs are locked by a transaction that may yet roll back."""
        unfilled = set()
        for partition in (yield from self._keys.parked_partitions(self._queue, keys)) if keys else ():
            free = partition.free_slots(self._running[partition.key])
            if free and (yield from self._keys.unpark(self._queue, partition, free)) < free:
                unfilled.add(partition)
        if not unfilled:
            return set()
        still_parked = yield from self._keys.still_parked(self._queue, unfilled)
        return {partition.key for partition in still_parked}

    def _unblock(self, keys: set[str]) -> Op[set[str]]:
        free = [key for key in keys if not self._running[key]]
        firsts = (yield from self._ports.sequences.blocked_firsts(self._queue, free)) if free else {}
        if not firsts:
            return set()
        locked = yield from self._ports.sequences.lock(list(firsts))
        due = [job for job in locked if sequences.may_start(job, self._running[job.sequence_key])]
        yield from self._ports.sequences.unblock([sequences.unblocked(job, self._now) for job in due])
        return set(firsts.values()) - {job.sequence_key for job in due}

    def claim(self, request: ClaimRequest, n: int) -> Op[list[JobRow]]:
        """The first `n` jobs that have a free slot."""
        claimed: list[JobRow] = []
        keys_before, window = len(self._tried), n
        while len(claimed) < n and len(self._tried) - keys_before < KEY_BATCH:
            candidates = yield from self._claims.lock_ready(request, window, self._now, self._excluded)
            claimed += yield from self._admit(request, candidates, n - len(claimed))
            if len(candidates) < window:
                break
            window = max(n, min(window * 2, KEY_BATCH))
        return sorted(claimed, key=claim_order)

    def claim_by_fair_key(
        self, request: ClaimRequest, priority: int, wanted: Counter[str]
    ) -> Op[dict[str, list[JobRow]]]:
        """For each fair key, its first `wanted[key]` jobs that have a free slot."""
        claimed: dict[str, list[JobRow]] = {}
        while wanted and len(self._tried) < 2 * KEY_BATCH:
            candidates = yield from self._ports.fairness.lock_ready(
                request, priority, wanted, self._now, self._excluded
            )
            jobs = yield from self._admit(request, candidates, len(candidates))
            for job in jobs:
                claimed.setdefault(job.fair_key or NO_KEY, []).append(job)
            if len(jobs) == len(candidates):
                break
            taken = Counter(job.fair_key or NO_KEY for job in jobs)
            passed_over = Counter(candidate.fair_key or NO_KEY for candidate in candidates) - taken
            for key in passed_over.keys() - {NO_KEY}:
                yield from self._block_full(request, priority, key)
            # Only a key that had a job passed over can have more to give.
            wanted = Counter({key: wanted[key] - taken[key] for key in passed_over})
        return {key: sorted(jobs, key=claim_order) for key, jobs in claimed.items()}

    def _block_full(self, request: ClaimRequest, priority: int, key: str) -> Op[None]:
        """Block a fair key's next jobs whose partitions are full. It looks further only while most of them are."""
        window = _FIRST_BLOCK_WINDOW
        while self._may_park > 0:
            jobs = yield from self._ports.fairness.lock_ready(request, priority, {key: window}, self._now, ())
            if full := [job.id for job in jobs if (job.key, job.limit) in self._full]:
                yield from self._ports.fairness.block(full)
            self._may_park = max(0, self._may_park - len(full))
            if len(full) <= window // 2:
                break
            window = min(window * 10, self._may_park)

    def _admit(self, request: ClaimRequest, candidates: Sequence[Candidate], n: int) -> Op[list[JobRow]]:
        """Claim up to `n` of these locked jobs. Partitions found full are parked, so that later claims skip them."""
        if not any(candidate.key for candidate in candidates):
            ids = [candidate.id for candidate in candidates[:n]]
            return (yield from self._claims.claim(request, ids, self._now)) if ids else []
        considered = concurrency.within_key_budget(candidates)
        yield from self._lock(candidate.key for candidate in considered if candidate.key is not None)
        admission = concurrency.admit(considered, self._running, n)
        self._running = admission.running
        self._full |= admission.full
        self._excluded |= admission.full | admission.contended
        claimed = (yield from self._claims.claim(request, admission.admitted, self._now)) if admission.admitted else []
        for partition in admission.full:
            if self._may_park:
                self._may_park -= yield from self._keys.park(self._queue, partition, self._may_park)
        return claimed

    def _lock(self, keys: Iterable[str]) -> Op[None]:
        if new := set(keys) - self._tried:
            self._tried |= new
            self._running |= yield from self._keys.lock_keys(self._queue, new, self._now)


def add_rechecks(ports: Ports, rechecks: Sequence[KeyRecheck]) -> Op[None]:
    if rechecks:
        yield from ports.concurrency.add_rechecks(rechecks)
        yield from {Topic("jobs", recheck.queue) for recheck in rechecks}
