"""The queue's storage. A method named `lock_…` needs an `ATOMIC` operation, and skips rows that others hold."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot
from alkstore_domain.jobs.job import ClaimKey, JobRow, JobState, QueueStats
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import ExtendLease, Revive, Transition
from alkstore_domain.limits.concurrency import Candidate, Partition
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class Intake(Protocol):
    def insert(self, draft: NewJob, payloads: Sequence[str]) -> Op[list[int]]:
        """All or nothing. The ids are in the payloads' order."""


class Claims(Protocol):
    def outlook(self, queue: str) -> Op[QueueSnapshot]: ...

    def take_unhindered(self, plan: ClaimRequest) -> Op[list[JobRow]]:
        """Claim in one statement. Takes nothing if the queue's outlook is hindered."""

    def lock_ready(self, plan: ClaimRequest, n: int, now: Micros, closed: Collection[Partition]) -> Op[list[Candidate]]:
        """The first ready jobs that have not expired, outside the closed lanes."""

    def take(self, plan: ClaimRequest, ids: Sequence[int], now: Micros) -> Op[list[JobRow]]:
        """Claim these locked jobs."""

    def held_under(self, plan: ClaimRequest) -> Op[list[JobRow]]: ...


class BatchResult(NamedTuple):
    """The claims of a batch that were written, and those skipped because another transaction has the row."""

    done: set[ClaimKey]
    deferred: set[ClaimKey]


class Settlement(Protocol):
    """Each command is written only if its job still has the token. A batch never shortens a claim."""

    def settle(self, outcome: Transition) -> Op[bool]: ...
    def extend(self, extension: ExtendLease) -> Op[bool]: ...
    def settle_unlocked(self, outcomes: Sequence[Transition]) -> Op[BatchResult]: ...
    def extend_unlocked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]: ...
    def still_held(self, holds: set[ClaimKey]) -> Op[set[ClaimKey]]: ...


class Upkeep(Protocol):
    def now(self) -> Op[Micros]: ...
    def overdue_queues(self) -> Op[list[str]]: ...
    def lock_lapsed(self, queue: str, limit: int) -> Op[list[JobRow]]: ...
    def lock_expired(self, queue: str, limit: int) -> Op[list[JobRow]]: ...

    def promote(self, queue: str, limit: int) -> Op[int]:
        """Make the scheduled jobs that are due ready."""

    def prune(self, limit: int) -> Op[int]:
        """Delete jobs that are past their retention."""

    def tidy(self) -> Op[None]:
        """Clear away what departed jobs left in the storage, if it is slowing claims."""


class Inspection(Protocol):
    def get(self, queue: str, job_id: int) -> Op[JobRow | None]: ...
    def page(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]: ...
    def stats(self, queue: str) -> Op[QueueStats]: ...
    def queue_names(self) -> Op[list[str]]: ...


class Administration(Protocol):
    def cancel(self, queue: str, job_id: int) -> Op[list[JobRow]]: ...
    def revive(self, revival: Revive) -> Op[bool]: ...
    def last_id(self) -> Op[int]: ...
    def ids(self, queue: str, state: JobState, after: int, limit: int) -> Op[list[int]]: ...

    def purge(self, state: JobState, ids: Sequence[int]) -> Op[list[JobRow]]:
        """Delete those of the jobs that are still in this state."""

    def wipe(self) -> Op[None]:
        """Empty every table of ours, for tests."""
