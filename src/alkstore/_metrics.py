"""Prometheus metrics. Importing this needs the `metrics` extra."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from alkstore_app.admin import Admin
from alkstore_domain.jobs.job import QueueStats
from alkstore_domain.monitoring.consumers import StreamRecord
from alkstore_domain.monitoring.counting import known_done
from alkstore_domain.monitoring.records import ATTEMPT_OUTCOMES
from alkstore_domain.monitoring.task_stats import TaskStats
from alkstore_domain.units import MINUTE, to_datetime
from alkstore_domain.worker.supervision import WorkerStatus

CONTENT_TYPE: str = CONTENT_TYPE_LATEST
_TASK_PERIOD = 5 * MINUTE


class _Families:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def of_store(admin: Admin, *, name_keys: bool = True, exact: bool = True) -> bytes:
    """Unless it is `exact`, a queue with too many done jobs to count quickly has no sample for them."""
    return generate_latest(_Families(_store_families(admin, name_keys, exact)))


def of_workers(combined: WorkerStatus, processes: int, restarts: int) -> bytes:
    jobs = CounterMetricFamily("alkstore_worker_jobs", "Attempts that ended.", labels=["queue", "outcome"])
    for labels, count in sorted(combined.totals.items()):
        jobs.add_metric(labels, count)
    others = [
        GaugeMetricFamily("alkstore_worker_running", "Jobs that are running.", combined.running),
        GaugeMetricFamily("alkstore_worker_healthy", "1 if every process is working.", combined.is_healthy),
        GaugeMetricFamily("alkstore_worker_processes", "Worker processes that are up.", processes),
        CounterMetricFamily("alkstore_worker_restarts", "Worker processes that were replaced.", restarts),
    ]
    return generate_latest(_Families([jobs, *others]))


def _store_families(admin: Admin, name_keys: bool, exact: bool) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("alkstore_jobs", "Jobs that are stored.", labels=["queue", "state"])
    oldest = GaugeMetricFamily(
        "alkstore_oldest_ready_age_seconds", "How long the oldest due job has waited.", labels=["queue"]
    )
    # It is not a state of `alkstore_jobs`, whose sum would then count these jobs twice.
    waiting = GaugeMetricFamily(
        "alkstore_waiting_jobs", "Scheduled jobs that are in a sleep, a receive or a join.", labels=["queue"]
    )
    paused = GaugeMetricFamily("alkstore_queue_paused", "1 if the queue is paused.", labels=["queue"])
    queues = admin.queues(exact=exact)
    for name, stats in queues.items():
        for state in ("ready", "scheduled", "processing", "done", "dead"):
            if state != "done" or known_done(stats, exact) is not None:
                jobs.add_metric([name, state], getattr(stats, state))
        oldest.add_metric([name], stats.oldest_ready_age_s or 0)
        waiting.add_metric([name], stats.waiting)
        paused.add_metric([name], stats.paused)
    now = admin.now()
    live = sum(worker.is_live(now) for worker in admin.workers())
    yield from (jobs, waiting, oldest, paused, GaugeMetricFamily("alkstore_workers", "Live workers.", live))
    yield from _key_families(admin, queues.values(), name_keys)
    yield from _stream_families(admin.streams())
    yield from _task_families(admin.store.task_stats(to_datetime(now - _TASK_PERIOD)))


def _key_families(admin: Admin, queues: Iterable[QueueStats], name_keys: bool) -> Iterator[Metric]:
    """Only a few keys of each queue are named, which bounds the series in a scrape."""
    halted = GaugeMetricFamily("alkstore_halted_keys", "Order keys that a dead job halts.", labels=["queue"])
    named = GaugeMetricFamily("alkstore_order_key_halted", "1 for the first halted keys.", labels=["queue", "key"])
    backlog = GaugeMetricFamily(
        "alkstore_fair_key_backlog", "Jobs waiting for their turn, for the keys with the most.", labels=["queue", "key"]
    )
    for queue in queues:
        halted.add_metric([queue.name], queue.halted_keys)
        if not name_keys:
            continue
        for key in admin.halted_keys(queue):
            named.add_metric([queue.name, key], 1)
        for key, jobs in admin.fair_backlogs(queue).items():
            backlog.add_metric([queue.name, key], jobs)
    yield from (halted, named, backlog)


def _stream_families(streams: Iterable[StreamRecord]) -> Iterator[Metric]:
    head = GaugeMetricFamily("alkstore_stream_head", "The offset of the last event.", labels=["stream"])
    lag, failures, lost = (
        GaugeMetricFamily(f"alkstore_consumer_{name}", meaning, labels=["stream", "consumer"])
        for name, meaning in (
            ("lag", "Events past the consumer's offset."),
            ("failures", "Attempts in a row that have failed on the consumer's next event."),
            ("lost_events", "Events that were trimmed before the consumer read them."),
        )
    )
    for stream in streams:
        head.add_metric([stream.name], stream.head)
        for name, consumer in stream.consumers.items():
            lag.add_metric([stream.name, name], consumer.lag)
            failures.add_metric([stream.name, name], 0 if consumer.failure is None else consumer.failure.attempts)
            lost.add_metric([stream.name, name], consumer.lost)
    yield from (head, lag, failures, lost)


def _task_families(tasks: Mapping[str, TaskStats]) -> Iterator[Metric]:
    period = f"in the last {_TASK_PERIOD // MINUTE} minutes"
    attempts = GaugeMetricFamily("alkstore_task_attempts", f"Attempts that ended {period}.", labels=["task", "outcome"])
    wait = GaugeMetricFamily(
        "alkstore_task_wait_seconds", f"From due to claimed, {period}.", labels=["task", "quantile"]
    )
    run = GaugeMetricFamily("alkstore_task_run_seconds", f"The handler's time, {period}.", labels=["task", "quantile"])
    for task, stats in tasks.items():
        for outcome in ATTEMPT_OUTCOMES:
            attempts.add_metric([task, outcome], getattr(stats, outcome))
        for family, p50, p95 in ((wait, stats.wait_p50_s, stats.wait_p95_s), (run, stats.run_p50_s, stats.run_p95_s)):
            family.add_metric([task, "0.5"], p50 or 0)
            family.add_metric([task, "0.95"], p95 or 0)
    yield from (attempts, wait, run)
