"""The histograms behind `task_stats`."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.monitoring.task_stats import TaskCounts, TaskStats, TaskTally, counted_since

durations = st.lists(st.integers(1, 10**13), min_size=1, max_size=50)


def counts_of(micros):
    tally = TaskTally()
    for each in micros:
        tally.add("done", each, each * 2e-6)
    return tally.counts()


@given(durations)
def test_percentiles_are_within_a_tenth(micros):
    p50, p95 = (sorted(micros)[math.ceil(len(micros) * percent / 100) - 1] / 1e6 for percent in (50, 95))
    stats = counts_of(micros).stats()
    assert (stats.wait_p50_s, stats.wait_p95_s) == pytest.approx((p50, p95), rel=0.1)
    assert (stats.run_p50_s, stats.run_p95_s) == pytest.approx((2 * p50, 2 * p95), rel=0.1)


@given(durations, durations)
def test_counts_add_up_and_only_what_is_new_is_written(first, second):
    before, after = counts_of(first), counts_of(first + second)
    assert before + counts_of(second) == after
    new = counted_since({"busy": after, "idle": before, "new": before}, {"busy": before, "idle": before})
    assert new == {"busy": counts_of(second), "new": before}


def test_no_attempts_have_no_percentiles_and_a_clock_that_steps_back_gives_no_wait():
    assert TaskCounts().stats() == TaskStats(0, 0, 0, None, None, None, None)
    assert counts_of([0, -5]).stats().wait_p95_s < 2e-6
