"""Prometheus metrics. Importing this needs the `metrics` extra."""

from collections.abc import Iterable, Iterator

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from alkstore_app.admin import Admin
from alkstore_domain.worker.supervision import WorkerStatus

CONTENT_TYPE: str = CONTENT_TYPE_LATEST


class _Families:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def of_store(admin: Admin) -> bytes:
    return generate_latest(_Families(_store_families(admin)))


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


def _store_families(admin: Admin) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("alkstore_jobs", "Jobs that are stored.", labels=["queue", "state"])
    oldest = GaugeMetricFamily(
        "alkstore_oldest_ready_age_seconds", "How long the oldest due job has waited.", labels=["queue"]
    )
    paused = GaugeMetricFamily("alkstore_queue_paused", "1 if the queue is paused.", labels=["queue"])
    for name, stats in admin.store.queues().items():
        for state in ("ready", "scheduled", "processing", "done", "dead"):
            jobs.add_metric([name, state], getattr(stats, state))
        oldest.add_metric([name], stats.oldest_ready_age_s or 0)
        paused.add_metric([name], stats.paused)
    head = GaugeMetricFamily("alkstore_stream_head", "The offset of the last event.", labels=["stream"])
    lag = GaugeMetricFamily(
        "alkstore_consumer_lag", "Events past the consumer's offset.", labels=["stream", "consumer"]
    )
    for stream in admin.streams():
        head.add_metric([stream.name], stream.head)
        for consumer, progress in stream.consumers.items():
            lag.add_metric([stream.name, consumer], progress.lag)
    now = admin.now()
    live = sum(worker.is_live(now) for worker in admin.workers())
    yield from (jobs, oldest, paused, head, lag, GaugeMetricFamily("alkstore_workers", "Live workers.", live))
