"""The storage of workflows."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from alkstore_domain.jobs.job import JobRow, Wait
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros
from alkstore_domain.workflows.steps import ChildOutcome, StepResult, StepRow
from alkstore_domain.workflows.waits import Signal


class Workflows(Protocol):
    def require_primary(self) -> Op[None]:
        """Raises `Busy` on a standby, where the reads that follow could miss a commit."""

    def steps(self, job_id: int) -> Op[list[StepRow]]: ...
    def step(self, job_id: int, number: int) -> Op[StepRow | None]: ...
    def spawns(self, job_id: int) -> Op[list[StepRow]]: ...

    def record(self, job: JobRow, step: StepRow, took: Micros | None = None) -> Op[bool]:
        """Only if the job still has its token, and then its row stays locked. With `took`, the step ends now."""

    def store_attempts(self, job: JobRow) -> Op[bool]:
        """Store `attempts` and `is_workflow`, under the same guard."""

    def record_skip_locked(self, results: Sequence[StepResult]) -> Op[set[tuple[int, int]]]:
        """`record` for many, skipping the jobs that others have locked. Returns the job and number of each stored."""

    def store_attempts_skip_locked(self, jobs: Sequence[JobRow]) -> Op[set[int]]:
        """`store_attempts` for many, likewise. Returns the jobs that it stored, which stay locked."""

    def set_progress(self, job: JobRow) -> Op[None]:
        """Under the same guard. It skips a row that another transaction has locked."""

    def mark_fatal(self, job_id: int, number: int) -> Op[None]: ...

    def forget(self, job_id: int, first: int | None) -> Op[None]:
        """Delete the step that the job died of, and those from number `first` on. Their signals are unread again."""

    def delete(self, job_ids: Sequence[int]) -> Op[None]:
        """Everything that belongs to these jobs."""

    def next_owners(self, limit: int) -> Op[list[int]]:
        """Ids of jobs that have steps, signals or children's outcomes. Each call goes on from the last."""


class Waits(Protocol):
    def queues(self, job_ids: Sequence[int]) -> Op[dict[int, str]]:
        """The queue of each of these jobs that exists."""

    def live(self, job_ids: Sequence[int]) -> Op[list[int]]: ...
    def waiting(self, job_ids: Sequence[int]) -> Op[dict[int, Wait]]: ...
    def send(self, job_id: int, name: str, key: str | None, payload: str) -> Op[None]: ...

    def next_signal(self, job_id: int, name: str) -> Op[Signal | None]:
        """The oldest unread one. Of those with one key, only one is ever read."""

    def mark_read(self, signal: Signal, step: StepRow) -> Op[None]: ...

    def mark_rejected(self, job_id: int, step: StepRow) -> Op[None]:
        """The signal that this call has read stays read, even if the call is forgotten."""

    def store_outcomes(self, outcomes: Mapping[tuple[int, int], ChildOutcome]) -> Op[None]: ...

    def outcomes(self, parent_id: int, first: int, last: int) -> Op[dict[int, ChildOutcome]]:
        """Of the children with ids from `first` to `last`, so that many small joins do not each read them all."""

    def await_children(self, parent_id: int, child_ids: Sequence[int]) -> Op[None]: ...

    def first_live_child(self, parent_id: int) -> Op[int | None]:
        """Among those that the parent awaits."""

    def stop_awaiting(self, parent_id: int, below: int) -> Op[None]:
        """So that no ended child is looked at twice, which keeps a join linear."""
