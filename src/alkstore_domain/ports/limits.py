"""The storage of flow control. A method named `lock…` needs an `ATOMIC` operation."""

from collections.abc import Collection, Sequence
from typing import Protocol

from alkstore_domain.gates import Gate
from alkstore_domain.jobs import JobRow
from alkstore_domain.options import Draft
from alkstore_domain.ports.running import Op
from alkstore_domain.rates import Debt
from alkstore_domain.slots import Lane, Vacancy
from alkstore_domain.timing import Micros


class Twins(Protocol):
    """A twin is the pending or processing job that has a unique key."""

    def insert_unless_twin(self, draft: Draft, payload: str) -> Op[int | None]: ...
    def find(self, queue: str, key: str) -> Op[JobRow | None]: ...

    def lock_pending(self, queue: str, key: str, *, shared: bool) -> Op[JobRow | None]:
        """No one can claim it until this transaction ends."""


class Slots(Protocol):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        """How many slots are taken, for each of the keys that no other claimer holds."""

    def vacate(self, vacancies: Sequence[Vacancy]) -> Op[None]: ...

    def let_go(self, job: JobRow) -> Op[bool]:
        """If this claim's job was deleted and it still occupies a slot, free that now."""

    def lock_vacancies(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str]]]:
        """The id and the key of those that are due."""

    def delete_vacancies(self, ids: Sequence[int]) -> Op[None]: ...
    def queues_with_vacancies(self) -> Op[list[str]]: ...
    def parked_lanes(self, queue: str, keys: Collection[str]) -> Op[list[Lane]]: ...

    def park(self, queue: str, lane: Lane, limit: int) -> Op[int]:
        """Like `unpark`, it takes the first in claim order, and skips rows that others hold."""

    def unpark(self, queue: str, lane: Lane, limit: int) -> Op[int]: ...


class Gates(Protocol):
    def lock(self, queue: str) -> Op[Gate]: ...

    def lock_to_change(self, queue: str) -> Op[Gate]:
        """Excludes others even if nothing is stored for the queue. Follow it with `store`."""

    def store(self, queue: str, gate: Gate) -> Op[None]: ...


class Rates(Protocol):
    def lock(self, name: str) -> Op[Debt]: ...
    def store(self, name: str, debt: Debt) -> Op[None]: ...

    def forget_paid(self, limit: int) -> Op[int]:
        """A debt that is paid is the same as none."""
