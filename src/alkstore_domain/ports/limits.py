"""The storage of flow control. A method named `lock…` needs an `ATOMIC` operation."""

from collections.abc import Collection, Sequence
from typing import Protocol

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.limits.concurrency import KeyRecheck, Partition
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateState
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class Twins(Protocol):
    """A twin is the pending or processing job that has a unique key."""

    def insert_unless_twin(self, draft: NewJob, payload: str) -> Op[int | None]: ...
    def find(self, queue: str, key: str) -> Op[JobRow | None]: ...

    def lock_pending(self, queue: str, key: str, *, shared: bool) -> Op[JobRow | None]:
        """No one can claim it until this transaction ends."""


class Slots(Protocol):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        """How many slots are taken, for each of the keys that no other claimer holds."""

    def vacate(self, vacancies: Sequence[KeyRecheck]) -> Op[None]: ...

    def let_go(self, job: JobRow) -> Op[bool]:
        """If this claim's job was deleted and it still occupies a slot, free that now."""

    def lock_vacancies(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str]]]:
        """The id and the key of those that are due."""

    def delete_vacancies(self, ids: Sequence[int]) -> Op[None]: ...
    def queues_with_vacancies(self) -> Op[list[str]]: ...
    def parked_lanes(self, queue: str, keys: Collection[str]) -> Op[list[Partition]]: ...

    def park(self, queue: str, lane: Partition, limit: int) -> Op[int]:
        """Like `unpark`, it takes the first in claim order, and skips rows that others hold."""

    def unpark(self, queue: str, lane: Partition, limit: int) -> Op[int]: ...


class Gates(Protocol):
    def lock(self, queue: str) -> Op[QueueControl]: ...

    def lock_to_change(self, queue: str) -> Op[QueueControl]:
        """Excludes others even if nothing is stored for the queue. Follow it with `store`."""

    def store(self, queue: str, gate: QueueControl) -> Op[None]: ...


class Rates(Protocol):
    def lock(self, name: str) -> Op[RateState]: ...
    def store(self, name: str, debt: RateState) -> Op[None]: ...

    def forget_paid(self, limit: int) -> Op[int]:
        """A debt that is paid is the same as none."""
