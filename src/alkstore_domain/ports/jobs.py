"""The storage of jobs. A method named `lock…` needs an `ATOMIC` operation. It returns jobs without payloads."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot
from alkstore_domain.jobs.job import ClaimKey, JobRow, JobState
from alkstore_domain.jobs.options import Alike, NewJob
from alkstore_domain.jobs.transitions import ExtendLease, Transition
from alkstore_domain.limits.concurrency import Candidate, Partition
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class Unexamined(NamedTuple):
    """A batch of the backfill: payloads by job id, and the id that it reached."""

    payloads: dict[int, str]
    through: int
    is_last: bool


class JobInserts(Protocol):
    """A job's duplicate is the pending or processing job that has its unique key."""

    def insert(self, jobs: Alike) -> Op[list[int]]:
        """All or nothing. The ids are in the jobs' order."""

    def insert_unless_duplicate(self, job: NewJob) -> Op[int | None]: ...
    def find_duplicate(self, queue: str, key: str) -> Op[JobRow | None]: ...

    def lock_pending_duplicate(self, queue: str, key: str, *, shared: bool) -> Op[JobRow | None]:
        """No one can claim it until this transaction ends."""


class JobClaims(Protocol):
    def snapshot(self, queue: str) -> Op[QueueSnapshot]: ...

    def snapshots(self, queues: Sequence[str]) -> Op[dict[str, QueueSnapshot]]:
        """Only their `wait` and `is_blocked` may be relied on."""

    def occupied_queues(self, limit: int) -> Op[list[str]]:
        """The queues whose snapshots may have a `wait`, with repeats. If `limit` of them differ, there may be more."""

    def claim_fast(self, request: ClaimRequest) -> Op[list[JobRow]]:
        """Claim in one statement. It takes nothing if the queue `needs_slow_path`."""

    def lock_ready(
        self, request: ClaimRequest, n: int, now: Micros, excluded: Collection[Partition]
    ) -> Op[list[Candidate]]:
        """The first ready jobs that have not expired and that no one else has locked."""

    def claim(self, request: ClaimRequest, ids: Sequence[int], now: Micros) -> Op[list[JobRow]]:
        """Claim these locked jobs."""

    def claimed_by(self, request: ClaimRequest) -> Op[list[JobRow]]: ...


class BatchResult(NamedTuple):
    """`skipped` has the claims whose rows another transaction has locked. A claim that is in neither set was lost."""

    applied: set[ClaimKey]
    skipped: set[ClaimKey]


class JobCompletions(Protocol):
    """Each command is written only if its job still has the token. A batch never shortens a lease."""

    def complete(self, transition: Transition) -> Op[bool]: ...
    def extend(self, extension: ExtendLease) -> Op[bool]: ...
    def complete_skip_locked(self, transitions: Sequence[Transition]) -> Op[BatchResult]: ...
    def extend_skip_locked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]: ...
    def still_held(self, claims: set[ClaimKey]) -> Op[set[ClaimKey]]: ...


class AckAndClaim(Protocol):
    def __call__(self, acks: Sequence[Transition], request: ClaimRequest) -> Op[tuple[BatchResult, list[JobRow]]]:
        """`complete_skip_locked` and then `claim_fast`, in one commit. Each transition must be an ack."""


class Jobs(Protocol):
    """Reading jobs, and writing an `Edit`."""

    def get(self, queue: str, job_id: int) -> Op[JobRow | None]: ...
    def page(self, queue: str, state: JobState | None, after: int, limit: int) -> Op[list[JobRow]]: ...
    def ids(self, queue: str, state: JobState, after: int, limit: int) -> Op[list[int]]: ...
    def last_id(self) -> Op[int]: ...

    def lock(self, queue: str, ids: Sequence[int]) -> Op[list[JobRow]]:
        """It waits for rows that others have locked, and takes them in the order of their ids."""

    def lock_skip_locked(self, ids: Sequence[int]) -> Op[list[JobRow]]: ...

    def update(self, job: JobRow) -> Op[None]:
        """Store a locked job's new row. Its payload and its result stay as they are."""

    def delete(self, ids: Sequence[int]) -> Op[None]: ...


class JobMaintenance(Protocol):
    """Each method skips rows that others have locked."""

    def overdue_queues(self) -> Op[list[str]]:
        """The queues that have a lapsed claim or an expired job."""

    def lock_lapsed(self, queue: str, limit: int) -> Op[list[JobRow]]: ...
    def lock_expired(self, queue: str, limit: int) -> Op[list[JobRow]]: ...

    def promote(self, queue: str, limit: int) -> Op[list[int]]:
        """Make due scheduled jobs ready. Waiting workflows are locked but not changed, and their ids are returned."""

    def prune(self, limit: int) -> Op[list[int]]:
        """Delete jobs that are past their retention, and return their ids."""

    def unexamined(self, limit: int, max_bytes: int) -> Op[Unexamined | None]:
        """The next jobs that 1.0 wrote, or `None` at the end. Only the last payload may go past `max_bytes`."""

    def record_examined(self, tasks: Mapping[int, str | None], through: int) -> Op[None]: ...

    def vacuum(self) -> Op[None]:
        """Clear away dead rows, if they are slowing claims."""
