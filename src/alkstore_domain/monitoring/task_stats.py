"""How often each task's attempts end in each way, and how long they wait and run.

Durations are counted in log-scale histograms, because percentiles cannot be added up across workers and minutes, and
histograms can. Each doubling has four buckets, so a bucket's middle is within 10% of any duration in it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import log2
from typing import TypeAlias

from attrs import Factory, frozen

from alkstore_domain.monitoring.records import AttemptOutcome
from alkstore_domain.units import MINUTE, SECOND, Micros

DEFAULT_PERIOD: Micros = 60 * MINUTE
# Stored histograms depend on this, so it cannot change.
_BUCKETS_PER_DOUBLING = 4.0

Histogram: TypeAlias = Counter[int]


@frozen
class TaskStats:
    """A task's attempts by outcome, and percentiles of their times, which are `None` if there were no attempts.

    An attempt waits from when its job is due until it is claimed, and runs while its handler does.
    """

    done: int
    retried: int
    dead: int
    wait_p50_s: float | None
    wait_p95_s: float | None
    run_p50_s: float | None
    run_p95_s: float | None


@frozen
class TaskCounts:
    outcomes: Counter[AttemptOutcome] = Factory(Counter)
    wait: Histogram = Factory(Counter)
    run: Histogram = Factory(Counter)

    def __add__(self, other: "TaskCounts") -> "TaskCounts":
        return TaskCounts(self.outcomes + other.outcomes, self.wait + other.wait, self.run + other.run)

    def __sub__(self, other: "TaskCounts") -> "TaskCounts":
        return TaskCounts(self.outcomes - other.outcomes, self.wait - other.wait, self.run - other.run)

    def stats(self) -> TaskStats:
        percentiles = (_percentile_s(times, percent) for times in (self.wait, self.run) for percent in (50, 95))
        return TaskStats(self.outcomes["done"], self.outcomes["retried"], self.outcomes["dead"], *percentiles)


class TaskTally:
    """One task's running totals. It changes in place, because `add` is called for every job."""

    def __init__(self) -> None:
        # Incrementing a `Counter` takes three times as long.
        self._outcomes: defaultdict[AttemptOutcome, int] = defaultdict(int)
        self._wait: defaultdict[int, int] = defaultdict(int)
        self._run: defaultdict[int, int] = defaultdict(int)

    def add(self, outcome: AttemptOutcome, wait: Micros, run: float) -> None:
        """Both times are in microseconds."""
        self._wait[int(log2(wait) * _BUCKETS_PER_DOUBLING) if wait > 1 else 0] += 1
        self._run[int(log2(run) * _BUCKETS_PER_DOUBLING) if run > 1.0 else 0] += 1
        self._outcomes[outcome] += 1

    def counts(self) -> TaskCounts:
        """Another thread may call this while one adds."""
        return TaskCounts(Counter(self._outcomes.copy()), Counter(self._wait.copy()), Counter(self._run.copy()))


def counted_since(totals: Mapping[str, TaskCounts], earlier: Mapping[str, TaskCounts]) -> dict[str, TaskCounts]:
    return {task: now - earlier.get(task, TaskCounts()) for task, now in totals.items() if now != earlier.get(task)}


def stats_by_task(rows: Iterable[tuple[Micros, str, TaskCounts]]) -> dict[str, TaskStats]:
    totals: defaultdict[str, TaskCounts] = defaultdict(TaskCounts)
    for _, task, counts in rows:
        totals[task] += counts
    return {task: totals[task].stats() for task in sorted(totals)}


def _percentile_s(times: Histogram, percent: int) -> float | None:
    buckets, total = sorted(times), times.total()
    for bucket, count in zip(buckets, accumulate(times[bucket] for bucket in buckets), strict=True):
        if count * 100 >= total * percent:
            return float(2 ** ((bucket + 0.5) / _BUCKETS_PER_DOUBLING)) / SECOND
    return None
