"""The storage behind the command line and the dashboard."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from alkstore_domain.jobs.job import JobRow, QueueStats
from alkstore_domain.monitoring.doctor import EngineStatus
from alkstore_domain.monitoring.records import LockRecord, OutcomeCounts, WorkerRecord
from alkstore_domain.monitoring.runs import UnreadSignal
from alkstore_domain.monitoring.task_stats import TaskCounts
from alkstore_domain.ports.runner import Op
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.units import Micros


class WorkerRegistry(Protocol):
    """The workers, and how many attempts they have ended in each minute."""

    def heartbeat(self, worker: WorkerRecord) -> Op[None]: ...
    def deregister(self, worker_id: str) -> Op[None]: ...
    def all(self) -> Op[list[WorkerRecord]]: ...
    def add_counts(self, minute: Micros, counts: Mapping[str, OutcomeCounts]) -> Op[None]: ...
    def counts(self, queue: str, since: Micros) -> Op[dict[Micros, OutcomeCounts]]: ...
    def add_task_counts(self, minute: Micros, counts: Mapping[str, TaskCounts]) -> Op[None]: ...

    def task_counts(self, since: Micros) -> Op[Iterator[tuple[Micros, str, TaskCounts]]]:
        """Each with its minute and its task."""

    def claimants(self, job_ids: Sequence[int]) -> Op[dict[int, str]]:
        """The worker's id, for each of these jobs that is processing."""

    def prune(self, workers_after: Micros, counts_after: Micros) -> Op[None]: ...


class AdminQueries(Protocol):
    def stats(self, queue: str, done_limit: int | None = None) -> Op[QueueStats]:
        """With `done_limit`, it counts no more done jobs than that."""

    def queue_names(self) -> Op[list[str]]: ...
    def queue_of(self, job_id: int) -> Op[str | None]: ...

    def next_ready(self, queue: str, limit: int) -> Op[list[str | None]]:
        """The tasks of the jobs that are next to be claimed."""

    def deferred(self, queue: str, limit: int) -> Op[list[str | None]]:
        """Among the next scheduled jobs, the tasks of those that a worker put off as unknown."""

    def halting_jobs(self, queue: str, limit: int) -> Op[list[JobRow]]:
        """The dead jobs that halt their order keys, oldest first and without payloads."""

    def fair_backlogs(self, queue: str, limit: int) -> Op[dict[str, int]]:
        """The fair keys that have the most ready jobs, with their counts, largest first."""

    def unread_signals(self, job_id: int, limit: int) -> Op[list[UnreadSignal]]:
        """Oldest first."""

    def child_states(self, parent_id: int, child_ids: Sequence[int]) -> Op[dict[int, str]]:
        """One of `CHILD_STATES` for each, in the order given."""

    def locks(self, limit: int) -> Op[list[LockRecord]]: ...
    def stream_names(self) -> Op[list[str]]: ...

    def wipe(self) -> Op[None]:
        """Empty every table of ours, for tests."""


class Introspection(Protocol):
    def status(self) -> Op[EngineStatus]: ...

    def identity(self) -> Op[DatabaseIdentity]:
        """Which database this operation runs on. A caller's connection is asked once, and its answer is kept."""

    def known_identity(self, tx: object) -> DatabaseIdentity | None:
        """The kept answer, if `tx` is a driver's connection that has one. This is quicker than an operation."""

    def migration_scripts(self, *, online: bool = False) -> list[str]:
        """One for each revision. `online` ones upgrade a schema that is in use. Needs no connection."""
