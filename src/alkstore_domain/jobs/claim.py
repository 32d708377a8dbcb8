"""What a claim asks for, and whether it is worth making."""

from typing import NamedTuple

from alkstore_domain import validation
from alkstore_domain.decisions import decision
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import CLAIM_EXPIRED
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.units import Micros

# The most jobs that one claim promotes, takes back or expires, which keeps its transaction short.
MAINTENANCE_BATCH = 1000


class ClaimRequest(NamedTuple):
    """Take the first `n` ready jobs. Each uses an attempt, and is held under `token` for its stamped lease."""

    queue: str
    n: int
    worker_id: str | None
    token: int
    # Pass over the jobs whose last error is this.
    unless_error: str | None = None


@decision
def claim_request(queue: str, n: int, worker_id: str | None, token: int, lapsed_too: bool = True) -> ClaimRequest:
    worker = None if worker_id is None else validation.key("worker_id", worker_id)
    return ClaimRequest(queue, validation.count("n", n), worker, token, None if lapsed_too else CLAIM_EXPIRED)


def claim_order(job: JobRow) -> tuple[int, int, int]:
    return -job.priority, job.run_at, job.id


class QueueSnapshot(NamedTuple):
    """A queue as a claimer sees it, without taking a lock."""

    now: Micros
    has_ready: bool
    next_run_at: Micros | None
    next_deadline: Micros | None
    next_expiry: Micros | None
    next_vacancy: Micros | None
    has_keyed_ready: bool
    gate: QueueControl

    def is_due(self, instant: Micros | None) -> bool:
        return instant is not None and instant <= self.now

    def hindered(self) -> bool:
        """Whether there is more to a claim than taking the first ready jobs."""
        chores = (self.next_run_at, self.next_deadline, self.next_expiry, self.next_vacancy)
        return self.has_keyed_ready or self.gate != UNRESTRICTED or any(map(self.is_due, chores))

    def wait(self) -> Micros | None:
        """How long until a claim could find something to do. `None` if only a commit can change that."""
        waits = [instant - self.now for instant in (self.next_deadline, self.next_expiry) if instant is not None]
        work_in, gate_in = self._work_in(), self.gate.wait(self.now)
        if work_in is not None and gate_in is not None:
            waits.append(max(work_in, gate_in))
        return max(0, min(waits)) if waits else None

    def is_held_back(self) -> bool:
        """Whether there is work now that only needs waiting for."""
        work_in = self._work_in()
        return work_in is not None and work_in <= 0 and not self.gate.paused

    def _work_in(self) -> Micros | None:
        instants = (self.now if self.has_ready else None, self.next_run_at, self.next_vacancy)
        return min((instant - self.now for instant in instants if instant is not None), default=None)
