"""The storage of flow control. A method named `lock…` needs an `ATOMIC` operation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits.concurrency import Candidate, KeyRecheck, Partition
from alkstore_domain.limits.fairness import ListKeys, Turn, Weighted
from alkstore_domain.limits.queue_control import QueueControl
from alkstore_domain.limits.rate_limit import RateState
from alkstore_domain.limits.sequences import Member
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class ConcurrencyKeys(Protocol):
    def lock_keys(self, queue: str, keys: Collection[str], now: Micros) -> Op[dict[str, int]]:
        """How many slots are taken, for each of the keys that no other claimer has locked."""

    def add_rechecks(self, rechecks: Sequence[KeyRecheck]) -> Op[None]: ...

    def release_slot(self, job: JobRow) -> Op[bool]:
        """If this claim's job was deleted and it still holds a slot, free that now."""

    def lock_rechecks(self, queue: str, now: Micros, limit: int) -> Op[list[tuple[int, str, int, bool]]]:
        """The due rechecks, each as its id, its key, its job's id, and whether other writers cannot see it yet."""

    def delete_rechecks(self, ids: Sequence[int]) -> Op[None]: ...
    def queues_with_rechecks(self) -> Op[list[str]]: ...
    def parked_partitions(self, queue: str, keys: Collection[str]) -> Op[list[Partition]]: ...

    def still_parked(self, queue: str, partitions: Collection[Partition]) -> Op[list[Partition]]:
        """Those of the partitions that still have a job waiting for a slot."""

    def park(self, queue: str, partition: Partition, limit: int) -> Op[int]:
        """Like `unpark`, it takes the first jobs in claim order, and skips rows that others have locked."""

    def unpark(self, queue: str, partition: Partition, limit: int) -> Op[int]: ...


class Sequences(Protocol):
    """The jobs of order keys and debounce keys. Jobs come without their payloads."""

    def first(self, queue: str, key: str) -> Op[JobRow | None]: ...

    def blocked_firsts(self, queue: str, keys: Collection[str]) -> Op[dict[int, str]]:
        """The ids and keys of these sequences' first jobs, where those are live and blocked."""

    def lock(self, ids: Sequence[int]) -> Op[list[Member]]:
        """It skips rows that others have locked."""

    def unblock(self, jobs: Sequence[Member]) -> Op[None]:
        """Store these locked jobs' new phases."""

    def joined(self, recheck: KeyRecheck) -> Op[None]:
        """Store the recheck for a job that was just added, unless it is sure to be needless."""

    def lock_debounce_key(self, queue: str, key: str) -> Op[None]: ...

    def lock_last(self, queue: str, key: str) -> Op[JobRow | None]:
        """The last job of the sequence, unless it has used an attempt, or another transaction keeps it locked."""

    def replace_payload(self, job: JobRow) -> Op[None]: ...

    def next_stalled(self, limit: int) -> Op[list[tuple[str, str]]]:
        """The queues and keys whose first job is pending and blocked. Each call looks at the next `limit` sequences."""


class Fairness(Protocol):
    def turn(self, queue: str, priority: int) -> Op[Turn]:
        """This store's position. A new store goes on from where the last new store's first claim ended."""

    def save_turn(self, queue: str, priority: int, turn: Turn | None, last_key: str) -> Op[None]:
        """`None` is for a priority that has run out of jobs."""

    def forget_turns(self) -> None: ...

    def top_priority(self, queue: str, below: int) -> Op[int | None]:
        """The highest priority under `below` that has a ready job, with a fair key or without."""

    def list_keys(self, queue: str, priority: int, asked: ListKeys) -> Op[tuple[list[Weighted], int]]: ...

    def lock_ready(
        self,
        request: ClaimRequest,
        priority: int,
        counts: Mapping[str, int],
        now: Micros,
        excluded: Collection[Partition],
    ) -> Op[list[Candidate]]:
        """`JobClaims.lock_ready`, for a given number of jobs of each fair key."""

    def block(self, ids: Sequence[int]) -> Op[None]:
        """These locked jobs wait for a concurrency slot, until their partitions are unparked."""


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
