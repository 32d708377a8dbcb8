"""A worker's options, and its link to whatever supervises its process."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from alkstore_domain import units, validation
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.monitoring.records import AttemptOutcome
from alkstore_domain.units import SECOND, Duration

DEFAULT_CONCURRENCY = 10
DEFAULT_GRACE_S = 30
_MAX_CONCURRENCY = 10_000


class WorkerOptions(NamedTuple):
    queues: tuple[str, ...]  # none means those of the app's tasks
    concurrency: int
    grace_s: float
    burst: bool


def worker_options(queues: Iterable[str] | None, concurrency: int, grace: Duration, burst: bool) -> WorkerOptions:
    if isinstance(queues, str):
        raise InvalidArgument(f"queues must be a list of names, such as [{queues!r}]")
    return WorkerOptions(
        tuple(dict.fromkeys(validation.name("queue name", name) for name in queues or ())),
        validation.integer("concurrency", concurrency, 1, _MAX_CONCURRENCY),
        units.nonnegative_duration("grace", grace) / SECOND,
        burst,
    )


class WorkerStatus(NamedTuple):
    """`totals` counts attempts by queue and fate, since the start."""

    is_healthy: bool
    running: int
    totals: Mapping[tuple[str, AttemptOutcome], int]


class Supervisor(Protocol):
    """Something outside the process, which can end it. Any thread may call it."""

    def timed_out(self) -> Iterable[JobRow]:
        """The jobs for which this process's predecessor was ended."""

    def ready(self) -> None: ...
    def pulse(self, pulse: WorkerStatus) -> None: ...
    def started(self, job: JobRow, time_limit_s: float) -> None: ...
    def ended(self, job: JobRow) -> None: ...
