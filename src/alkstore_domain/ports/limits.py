"""The storage of flow control. A method named `lock…` needs an `ATOMIC` operation."""

from collections.abc import Collection, Sequence
from typing import Protocol

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits.concurrency import KeyRecheck, Partition
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateState
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class ConcurrencyKeys(Protocol):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        """How many slots are taken, for each of the keys that no other claimer has locked."""

    def add_rechecks(self, rechecks: Sequence[KeyRecheck]) -> Op[None]: ...

    def release_slot(self, job: JobRow) -> Op[bool]:
        """If this claim's job was deleted and it still holds a slot, free that now."""

    def lock_rechecks(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str]]]:
        """The id and the key of those that are due."""

    def delete_rechecks(self, ids: Sequence[int]) -> Op[None]: ...
    def queues_with_rechecks(self) -> Op[list[str]]: ...
    def parked_partitions(self, queue: str, keys: Collection[str]) -> Op[list[Partition]]: ...

    def park(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        """Like `unpark`, it takes the first jobs in claim order, and skips rows that others have locked."""

    def unpark(self, queue: str, partition: Partition, limit: int) -> Op[int]: ...


class QueueControls(Protocol):
    def lock(self, queue: str) -> Op[QueueControl]: ...

    def lock_to_change(self, queue: str) -> Op[QueueControl]:
        """Excludes others even if nothing is stored for the queue. Follow it with `store`."""

    def store(self, queue: str, control: QueueControl) -> Op[None]: ...


class RateLimits(Protocol):
    def lock(self, name: str) -> Op[RateState]: ...
    def store(self, name: str, state: RateState) -> Op[None]: ...

    def prune(self, limit: int) -> Op[int]:
        """Delete the states whose burst is whole again, since they act like no state at all."""
