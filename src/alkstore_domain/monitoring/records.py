"""What an operator sees: workers, their counts, and locks."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from attrs import field, frozen

from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.transitions import SetState, Transition
from alkstore_domain.units import DAY, MINUTE, SECOND, Micros

COUNTS_RETENTION: Micros = DAY
HEARTBEAT_EVERY_S = 5.0
# A worker that has sent no heartbeat for this long is shown as lost, until its record is deleted.
LIVE_FOR: Micros = 30 * SECOND
WORKER_RETENTION: Micros = 3600 * SECOND

AttemptOutcome: TypeAlias = Literal["done", "retried", "dead"]
ATTEMPT_OUTCOMES: tuple[AttemptOutcome, ...] = ("done", "retried", "dead")


def attempt_outcome(transition: Transition) -> AttemptOutcome | None:
    """`None` for an attempt that was given back, and so does not count."""
    if transition.reason is Reason.DONE:
        return "done"
    if isinstance(transition, SetState) and transition.phase == "dead":
        return "dead"
    return "retried" if transition.reason in (Reason.FAILED, Reason.TIMED_OUT, Reason.LEASE_EXPIRED) else None


class OutcomeCounts(NamedTuple):
    done: int = 0
    retried: int = 0
    dead: int = 0


def minute_of(instant: Micros) -> Micros:
    return instant - instant % MINUTE


def _pairs(pairs: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
    return [(first, second) for first, second in pairs]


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
    # The worker's version of alkstore. Version 1.0.0 reports neither this nor its consumers.
    version: str | None = None
    # Each is a stream's name and a consumer's.
    consumers: list[tuple[str, str]] = field(factory=list, converter=_pairs)

    def is_live(self, now: Micros) -> bool:
        return now - self.seen_at < LIVE_FOR


class LockRecord(NamedTuple):
    name: str
    fence: int
    expires_at: Micros
    # The host and the process, as `host:pid`. Version 1.0.0 records none.
    holder: str | None
    # The name for people to read. It differs for a consumer's lock.
    label: str
