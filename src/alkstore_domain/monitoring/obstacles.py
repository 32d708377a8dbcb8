"""Why a pending job is not running, and why a schedule has not fired."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import JobRow, JobState, QueueStats
from alkstore_domain.monitoring.records import WorkerRecord
from alkstore_domain.monitoring.runs import is_waiting, waits_for_ever
from alkstore_domain.schedules import Schedule
from alkstore_domain.units import SECOND, Micros, to_micros

_OVERDUE_AFTER: Micros = 30 * SECOND

ObstacleKind = Literal[
    "expired",
    "waiting",
    "not_woken",
    "delayed",
    "backing_off",
    "paused",
    "throttled",
    "key_full",
    "behind",
    "halted",
    "no_worker",
    "unknown_task",
    "workers_busy",
]


class Obstacle(NamedTuple):
    """`at` is when it began or ends, if that is known. `jobs` are the ids of the jobs in the way."""

    kind: ObstacleKind
    at: Micros | None = None
    jobs: Sequence[int] = ()


class Surroundings(NamedTuple):
    """What can hold a job back. `key_holders` are the ids of the processing jobs with its concurrency key."""

    queue: QueueStats
    workers: Sequence[WorkerRecord]
    key_holders: Sequence[int] = ()
    # The first of the jobs that share its order key or debounce key.
    first_in_sequence: JobRow | None = None
    # For a waiting job: whether what it waits for has come, and the first live child of its join.
    wait_is_over: bool = False
    awaited_child: int | None = None


def obstacles(job: JobRow, around: Surroundings, now: Micros) -> list[Obstacle]:
    """Every obstacle, since removing one does not help while another stands. A job that is not pending has none."""
    if job.state is not JobState.PENDING:
        return []
    if job.expires_at is not None and job.expires_at <= now:
        return [Obstacle("expired", job.expires_at)]
    return [*_of_time(job, around, now), *_of_limits(job, around, now), *_of_workers(job, around.workers, now)]


def _of_time(job: JobRow, around: Surroundings, now: Micros) -> Iterator[Obstacle]:
    if is_waiting(job, now) and around.wait_is_over:
        yield Obstacle("not_woken")
    elif is_waiting(job, now):
        children = [] if around.awaited_child is None else [around.awaited_child]
        yield Obstacle("waiting", None if waits_for_ever(job) else job.run_at, children)
    elif job.run_at > now:
        has_failed = job.reason in (Reason.FAILED, Reason.TIMED_OUT, Reason.LEASE_EXPIRED)
        yield Obstacle("backing_off" if has_failed else "delayed", job.run_at)


def _of_limits(job: JobRow, around: Surroundings, now: Micros) -> Iterator[Obstacle]:
    if around.queue.paused:
        yield Obstacle("paused")
    elif around.queue.throttle is not None and job.run_at <= now:
        yield Obstacle("throttled")
    if job.concurrency_limit is not None and len(around.key_holders) >= job.concurrency_limit:
        yield Obstacle("key_full", jobs=around.key_holders)
    elif job.concurrency_key is not None and job.phase == "parked" and (job.fair_key is None or job.blocked):
        yield Obstacle("key_full", jobs=around.key_holders)  # a job that was cancelled while it ran still has a slot
    if (first := around.first_in_sequence) is not None and first.id != job.id:
        yield Obstacle("halted" if first.is_halting else "behind", jobs=[first.id])


def _of_workers(job: JobRow, workers: Sequence[WorkerRecord], now: Micros) -> Iterator[Obstacle]:
    serving = [worker for worker in workers if worker.is_live(now) and job.queue in worker.queues]
    task = job.task_name
    able = [worker for worker in serving if task is None or task in worker.tasks]
    if not serving:
        yield Obstacle("no_worker")
    elif not able or (job.reason == Reason.UNKNOWN_TASK and job.run_at > now):
        yield Obstacle("unknown_task")
    elif job.run_at <= now and all(len(worker.running) >= worker.concurrency for worker in able):
        yield Obstacle("workers_busy")


def why_overdue(
    schedule: Schedule, workers: Sequence[WorkerRecord], now: Micros
) -> Literal["no_worker", "unhealthy_workers", "not_fired"] | None:
    """`None` if it is not overdue. Any worker fires every schedule, whichever queues it serves."""
    if schedule.paused or now - to_micros(schedule.next_fire_at) < _OVERDUE_AFTER:
        return None
    live = [worker for worker in workers if worker.is_live(now)]
    if not live:
        return "no_worker"
    return "unhealthy_workers" if all(worker.problem for worker in live) else "not_fired"
