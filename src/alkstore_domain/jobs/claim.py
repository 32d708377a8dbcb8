"""What a claim asks for, and whether it is worth making."""

from typing import NamedTuple

from returns.result import Result

from alkstore_domain import validation
from alkstore_domain.decisions import Decision
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.units import Duration, Micros

# The most jobs that one transaction promotes, rescues, expires or deletes, which keeps it short.
MAINTENANCE_BATCH = 1000


class ClaimRequest(NamedTuple):
    """Take the first `n` ready jobs. Each uses an attempt, and is held under `token` for its visibility timeout."""

    queue: str
    n: int
    worker_id: str | None
    token: int
    skip_rescued: bool = False


def check_claim(n: int, worker_id: str | None, timeout: Duration | None) -> Decision[tuple[int, str | None, float]]:
    return Result.do(
        (count, worker, timeout_s)
        for worker in validation.optional(validation.key, "worker_id", worker_id)
        for count in validation.count("n", n)
        for timeout_s in validation.timeout_s(timeout)
    )


def claim_order(job: JobRow) -> tuple[int, int, int]:
    return -job.priority, job.run_at, job.id


class QueueSnapshot(NamedTuple):
    """What a claimer can read of a queue without taking a lock."""

    now: Micros
    has_ready: bool
    next_run_at: Micros | None
    next_deadline: Micros | None
    next_expiry: Micros | None
    next_recheck: Micros | None
    has_keyed_ready: bool
    # The highest priority among the ready jobs, if any of them has a fair key.
    fair_priority: int | None
    control: QueueControl

    def is_due(self, instant: Micros | None) -> bool:
        return instant is not None and instant <= self.now

    def needs_slow_path(self) -> bool:
        """Whether a claim must do more than take the first ready jobs. The SQL `claim_fast` tests the same."""
        return self.has_limits() or self.has_maintenance()

    def has_limits(self) -> bool:
        return self.has_keyed_ready or self.fair_priority is not None or self.control != UNRESTRICTED

    def has_maintenance(self) -> bool:
        return any(map(self.is_due, (self.next_run_at, self.next_deadline, self.next_expiry, self.next_recheck)))

    def wait(self) -> Micros | None:
        """How long until a claim could find something to do. `None` if only a commit can change that."""
        waits = [instant - self.now for instant in (self.next_deadline, self.next_expiry) if instant is not None]
        work_in, allowed_in = self._work_in(), self.control.wait(self.now)
        if work_in is not None and allowed_in is not None:
            waits.append(max(work_in, allowed_in))
        return max(0, min(waits)) if waits else None

    def is_blocked(self) -> bool:
        """Whether a job is due now, and a claimer need only wait for it."""
        work_in = self._work_in()
        return work_in is not None and work_in <= 0 and not self.control.paused

    def _work_in(self) -> Micros | None:
        instants = (
            self.now if self.has_ready or self.fair_priority is not None else None,
            self.next_run_at,
            self.next_recheck,
        )
        return min((instant - self.now for instant in instants if instant is not None), default=None)
