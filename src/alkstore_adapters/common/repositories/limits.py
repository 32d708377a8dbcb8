"""Concurrency keys, pauses, throttles and rate limits."""

from collections.abc import Collection, Sequence

from attrs import asdict

from alkstore_adapters.common.repositories.base import Repository, column, delete_if_any, to_json
from alkstore_domain.jobs.job import JobRow, Phase
from alkstore_domain.limits.concurrency import KeyRecheck, Partition
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.units import Micros

# Earlier than any clock, so that a recheck is due even for a transaction that has already read the time.
ALWAYS_DUE: Micros = -(2**62)


class SqlConcurrencyKeys(Repository):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        locked = column((yield self._sql["lock_keys"](queue=queue, keys=to_json(list(keys)))))
        # The count is a later statement, so that its snapshot shows what the locks' last holders committed.
        return dict((yield self._sql["slots_taken"](queue=queue, keys=to_json(locked), at=now)))

    def add_rechecks(self, rechecks: Sequence[KeyRecheck]) -> Op[None]:
        rows = [
            {
                "queue": queue,
                "key": key,
                "job_id": job_id,
                "token": token,
                "due_at": ALWAYS_DUE if until is None else until,
            }
            for queue, key, job_id, token, until in rechecks
        ]
        yield (
            self._sql["insert_recheck"](**rows[0])
            if len(rows) == 1
            else self._sql["insert_rechecks"](rechecks=to_json(rows))
        )

    def release_slot(self, job: JobRow) -> Op[bool]:
        claim = {"queue": job.queue, "key": job.limit_key, "id": job.id, "token": job.token}
        return bool((yield self._sql["release_slot"](**claim, due_at=ALWAYS_DUE)))

    def lock_rechecks(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str, int, bool]]]:
        return list((yield self._sql["lock_rechecks"](queue=queue, at=now, n=limit)))

    def delete_rechecks(self, ids: Sequence[int]) -> Op[None]:
        yield self._sql["delete_rechecks"](ids=to_json(ids))

    def queues_with_rechecks(self) -> Op[list[str]]:
        return column((yield self._sql["queues_with_rechecks"]()))

    def parked_partitions(self, queue: str, keys: Collection[str]) -> Op[list[Partition]]:
        return list(map(Partition._make, (yield self._sql["parked_partitions"](queue=queue, keys=to_json(list(keys))))))

    def still_parked(self, queue: str, partitions: Collection[Partition]) -> Op[list[Partition]]:
        rows = yield self._sql["waiting_partitions"](queue=queue, keys=to_json([each.key for each in partitions]))
        return [partition for partition in map(Partition._make, rows) if partition in partitions]

    def park(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        ids = yield from self._lock_partition(queue, partition, limit, "ready")
        return int((yield self._sql["set_blocked"](ids=to_json(ids), phase="parked", blocked=False))) if ids else 0

    def unpark(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        """A job with a fair key counts towards `limit` even if it is not blocked. Skipping those could be slow."""
        ids = yield from self._lock_partition(queue, partition, limit, "parked")
        return int((yield self._sql["make_ready"](ids=to_json(ids)))) if ids else 0

    def _lock_partition(self, queue: str, partition: Partition, limit: int, phase: Phase) -> Op[list[int]]:
        return column((yield self._sql["lock_partition"](queue=queue, phase=phase, n=limit, **partition._asdict())))


def to_control(rows: Rows) -> QueueControl:
    """Reads a queue's row in `gates`. A queue that has none gives no rows, or the NULLs of an outer join."""
    if not rows or rows[0][0] is None:
        return UNRESTRICTED
    paused, limit, per, burst, *used = rows[0]
    return QueueControl(bool(paused), None if limit is None else RateLimit(limit, per, burst), RateState(*used))


class SqlQueueControls(Repository):
    def lock(self, queue: str) -> Op[QueueControl]:
        return to_control((yield self._sql["lock_control"](queue=queue)))

    def lock_to_change(self, queue: str) -> Op[QueueControl]:
        return to_control((yield self._sql["create_or_lock_control"](queue=queue)))

    def store(self, queue: str, control: QueueControl) -> Op[None]:
        if control == UNRESTRICTED:
            yield self._sql["delete_control"](queue=queue)
        else:
            rate = asdict(control.rate) if control.rate else dict.fromkeys(("limit", "per", "burst"))
            yield self._sql["update_control"](queue=queue, paused=control.paused, **rate, **control.used._asdict())


class SqlRateLimits(Repository):
    def lock(self, name: str) -> Op[RateState]:
        (row,) = yield self._sql["create_or_lock_rate"](name=name)
        return RateState(*row)

    def store(self, name: str, state: RateState) -> Op[None]:
        yield self._sql["update_rate"](name=name, **state._asdict())

    def prune(self, limit: int) -> Op[int]:
        return delete_if_any(self._sql["any_idle_rates"], self._sql["delete_idle_rates"], n=limit)
