"""A worker's options, and its link to whatever supervises its process."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from returns.result import Result

from alkstore_domain import validation
from alkstore_domain.decisions import Decision
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import OUTBOX_PREFIX
from alkstore_domain.units import SECOND, Duration
from alkstore_domain.worker.recycling import ProcessLimits
from alkstore_domain.worker.supervision import Message

DEFAULT_CONCURRENCY = 10
DEFAULT_GRACE_S = 30
_MAX_CONCURRENCY = 10_000


class WorkerOptions(NamedTuple):
    queues: tuple[str, ...]  # if empty, the worker serves the queues that the app declares
    concurrency: int
    grace_s: float
    burst: bool
    limits: ProcessLimits = ProcessLimits()


def worker_options(
    queues: Iterable[str] | None, concurrency: int, grace: Duration, burst: bool
) -> Decision[WorkerOptions]:
    return Result.do(
        WorkerOptions(tuple(dict.fromkeys(names)), slots, micros / SECOND, burst)
        for names in validation.names("queues", "queue name", () if queues is None else queues, _served_queue)
        for slots in validation.integer("concurrency", concurrency, 1, _MAX_CONCURRENCY)
        for micros in validation.nonnegative_duration("grace", grace)
    )


class SupervisorLink(Protocol):
    timed_out: Sequence[JobRow]  # the jobs for which this process's predecessor was killed

    def send(self, message: Message) -> None:
        """Any thread may call it."""


def _served_queue(label: str, name: object) -> Decision[str]:
    """An outbox's queue has a reserved name, as `store.queues()` shows it."""
    return (validation.key if str(name).startswith(OUTBOX_PREFIX) else validation.name)(label, name)
