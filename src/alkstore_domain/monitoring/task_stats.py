"""How often each task's attempts end in each way, and how long they wait and run.

Durations are counted in log-scale histograms, because percentiles cannot be added up across workers and minutes, and
histograms can. Each doubling has four buckets, so a bucket's middle is within 10% of any duration in it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import floor, log2
from typing import TypeAlias

from attrs import Factory, frozen

from alkstore_domain.monitoring.records import ATTEMPT_OUTCOMES, AttemptOutcome
from alkstore_domain.units import MINUTE, SECOND, Micros

DEFAULT_PERIOD: Micros = 60 * MINUTE
# Stored histograms depend on this, so it cannot change.
_BUCKETS_PER_DOUBLING = 4.0
_BUCKETS = 256  # enough for any 64-bit duration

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
        self._outcomes = dict.fromkeys(ATTEMPT_OUTCOMES, 0)
        self._wait = [0] * _BUCKETS
        self._run = [0] * _BUCKETS

    def add(self, outcome: AttemptOutcome, wait: Micros, run_s: float) -> None:
        self._wait[floor(log2(wait) * _BUCKETS_PER_DOUBLING) if wait > 1 else 0] += 1
        self._run[floor(log2(run_s * 1e6) * _BUCKETS_PER_DOUBLING) if run_s > 1e-6 else 0] += 1
        self._outcomes[outcome] += 1

    def counts(self) -> TaskCounts:
        """Another thread may call this while one adds."""
        wait, run = (Counter({i: n for i, n in enumerate(times) if n}) for times in (self._wait, self._run))
        return TaskCounts(+Counter(self._outcomes), wait, run)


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
