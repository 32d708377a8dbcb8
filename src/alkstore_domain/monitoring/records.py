"""What an operator sees: workers, their history, locks and streams."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from attrs import frozen

from alkstore_domain.jobs.transitions import DeleteJob, Transition
from alkstore_domain.streams import ConsumerStats
from alkstore_domain.units import DAY, SECOND, Micros

MINUTE: Micros = 60 * SECOND
COUNTS_RETENTION: Micros = DAY
HEARTBEAT_EVERY_S = 5.0
# A worker that has missed this many seconds of check-ins is shown as lost, until it is forgotten.
_LIVE_FOR: Micros = 30 * SECOND
WORKER_RETENTION: Micros = 3600 * SECOND

AttemptOutcome: TypeAlias = Literal["done", "retried", "dead"]
ATTEMPT_OUTCOMES: tuple[AttemptOutcome, ...] = ("done", "retried", "dead")


def fate(outcome: Transition) -> AttemptOutcome | None:
    """A job that was released has had no outcome yet."""
    if isinstance(outcome, DeleteJob) or outcome.phase == "done":
        return "done"
    if outcome.phase == "dead":
        return "dead"
    return "retried" if outcome.attempts == outcome.job.attempts else None


class OutcomeCounts(NamedTuple):
    done: int = 0
    retried: int = 0
    dead: int = 0


def minute_of(instant: Micros) -> Micros:
    return instant - instant % MINUTE


@frozen
class WorkerRecord:
    id: str
    host: str
    pid: int
    concurrency: int
    queues: list[str]
    tasks: list[str]
    running: list[int]
    started_at: Micros = 0
    seen_at: Micros = 0
    # Why the worker is unhealthy, if it is.
    problem: str | None = None

    def is_live(self, now: Micros) -> bool:
        return now - self.seen_at < _LIVE_FOR


class LockRecord(NamedTuple):
    name: str
    fence: int
    expires_at: Micros


@frozen
class StreamRecord:
    name: str
    head: int
    kept: int
    consumers: Mapping[str, ConsumerStats]
