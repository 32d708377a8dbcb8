"""Flow control's ports, over either engine's catalog."""

from collections.abc import Collection, Sequence

from alkstore_adapters.common.jobs import to_control
from alkstore_adapters.common.port import SqlPort, column, to_json
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits.concurrency import KeyRecheck, Partition
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateState
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class SqlConcurrencyKeys(SqlPort):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        locked = column((yield self._sql["lock_keys"](queue=queue, keys=to_json(list(keys)))))
        # In a later statement, whose snapshot shows what the locks' last holders committed.
        return dict((yield self._sql["slots_taken"](queue=queue, keys=to_json(locked), at=now)))

    def add_rechecks(self, rechecks: Sequence[KeyRecheck]) -> Op[None]:
        yield self._sql["vacate"](vacancies=to_json(rechecks))

    def release_slot(self, job: JobRow) -> Op[bool]:
        statement = self._sql["let_go_of_slot"](queue=job.queue, key=job.concurrency_key, id=job.id, token=job.token)
        return bool((yield statement))

    def lock_rechecks(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str]]]:
        return list((yield self._sql["lock_vacancies"](queue=queue, at=now, n=limit)))

    def delete_rechecks(self, ids: Sequence[int]) -> Op[None]:
        yield self._sql["delete_vacancies"](ids=to_json(ids))

    def queues_with_rechecks(self) -> Op[list[str]]:
        return column((yield self._sql["queues_with_vacancies"]()))

    def parked_partitions(self, queue: str, keys: Collection[str]) -> Op[list[Partition]]:
        return list(map(Partition._make, (yield self._sql["parked_lanes"](queue=queue, keys=to_json(list(keys))))))

    def park(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        return self._move(queue, partition, limit, "lock_lane/ready", "make_parked")

    def unpark(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        return self._move(queue, partition, limit, "lock_lane/parked", "make_ready")

    def _move(self, queue: str, partition: Partition, limit: int, lock: str, write: str) -> Op[int]:
        ids = column((yield self._sql[lock](queue=queue, key=partition.key, size=partition.limit, n=limit)))
        if ids:
            yield self._sql[write](ids=to_json(ids))
        return len(ids)


class SqlQueueControls(SqlPort):
    def lock(self, queue: str) -> Op[QueueControl]:
        rows = yield self._sql["lock_gate"](queue=queue)
        return to_control(*rows[0]) if rows else UNRESTRICTED

    def lock_to_change(self, queue: str) -> Op[QueueControl]:
        (row,) = yield self._sql["lock_gate_to_change"](queue=queue)
        return to_control(*row)

    def store(self, queue: str, control: QueueControl) -> Op[None]:
        if control == UNRESTRICTED:
            yield self._sql["delete_gate"](queue=queue)
            return
        limit, per, burst = (
            (control.rate.limit, control.rate.per, control.rate.burst) if control.rate else (None, None, None)
        )
        yield self._sql["update_gate"](
            queue=queue,
            paused=control.paused,
            limit=limit,
            per=per,
            burst=burst,
            paid_at=control.used.tat,
            remainder=control.used.remainder,
        )


class SqlRateLimits(SqlPort):
    def lock(self, name: str) -> Op[RateState]:
        (row,) = yield self._sql["lock_rate"](name=name)
        return RateState(*row)

    def store(self, name: str, state: RateState) -> Op[None]:
        yield self._sql["update_rate"](name=name, paid_at=state.tat, remainder=state.remainder)

    def prune(self, limit: int) -> Op[int]:
        ((any_paid,),) = yield self._sql["any_paid_rates"]()
        return int((yield self._sql["forget_paid_rates"](n=limit))) if any_paid else 0
