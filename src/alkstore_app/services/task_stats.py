"""Reading the figures that workers write for each task."""

from datetime import datetime

from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.monitoring.records import minute_of
from alkstore_domain.monitoring.task_stats import DEFAULT_PERIOD, TaskStats, stats_by_task
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op


def task_stats(ports: Ports, since: datetime | None) -> Op[dict[str, TaskStats]]:
    start = unwrap(validation.optional(validation.instant, "since", since))
    if start is None:
        start = (yield from ports.now()) - DEFAULT_PERIOD
    return stats_by_task((yield from ports.workers.task_counts(minute_of(start))))
