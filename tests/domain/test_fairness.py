"""`take_turns`, against backlogs in memory. A short lookahead makes laps span several pages."""

from collections import Counter, deque
from itertools import count
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.jobs.keys import UNIT_WEIGHT
from alkstore_domain.limits import fairness
from alkstore_domain.limits.fairness import NO_KEY, Take, Turn
from alkstore_domain.ports.runner import drive
from tests.domain.rows import job_row

KEYS = st.sampled_from([NO_KEY, *"abcdefg"])
WEIGHTS = st.sampled_from([250, 500, 750, 1000, 1500, 3000])
BATCHES = st.lists(st.integers(1, 9), min_size=1, max_size=12)


@pytest.fixture(scope="module", autouse=True, params=[3, fairness.LOOKAHEAD])
def _lookahead(request):
    with mock.patch.object(fairness, "LOOKAHEAD", request.param):
        yield


class Backlogs:
    def __init__(self):
        self.jobs, self.turn, self.queries, self._last_id = {}, Turn(), 0, 0

    def add(self, key, n, weight=UNIT_WEIGHT):
        for _ in range(n):
            self._last_id += 1
            self.jobs.setdefault(key, deque()).append(job_row(id=self._last_id, fair_key=key, fair_weight=weight))

    def claim(self, n):
        jobs, self.turn = drive(fairness.take_turns(self.turn, n), self._answer)
        return jobs

    def keys(self, batches):
        return [job.fair_key for n in batches for job in self.claim(n)]

    def _answer(self, step):
        self.queries += 1
        if isinstance(step, Take):
            wanted = [(key, n) for key, n in Counter(step.keys).items() if self.jobs[key]]
            return {key: [self.jobs[key].popleft() for _ in range(min(n, len(self.jobs[key])))] for key, n in wanted}
        horizon = self._last_id if step.horizon is None else step.horizon
        later = (jobs for key, jobs in sorted(self.jobs.items()) if step.after is None or key > step.after)
        keys = [(jobs[0].fair_key, jobs[0].fair_weight) for jobs in later if jobs and jobs[0].id <= horizon]
        return keys[: fairness.LOOKAHEAD], horizon


@given(st.lists(st.tuples(KEYS, st.integers(0, 6), WEIGHTS, st.integers(1, 9)), max_size=25))
def test_a_claim_is_filled_while_there_are_jobs_and_each_key_gives_its_jobs_once_and_in_order(steps):
    backlogs, last_of, waiting = Backlogs(), Counter(), 0
    for key, added, weight, n in steps:
        backlogs.add(key, added, weight)
        waiting += added
        jobs = backlogs.claim(n)
        assert len(jobs) == min(n, waiting)
        waiting -= len(jobs)
        for job in jobs:
            assert job.id > last_of[job.fair_key]
            last_of[job.fair_key] = job.id


@given(st.lists(st.tuples(KEYS, st.integers(0, 12), st.integers(1, 5)), max_size=40), WEIGHTS)
def test_with_k_keys_of_equal_weight_none_waits_for_more_than_2k_claims(steps, weight):
    backlogs, waited = Backlogs(), {}
    for key, added, n in steps:
        backlogs.add(key, added, weight)
        left = Counter({key: len(jobs) for key, jobs in backlogs.jobs.items()})
        for served in backlogs.keys([n]):
            waited = {key: waited.get(key, 0) + 1 for key in +left}
            assert max(waited.values()) <= 2 * len(backlogs.jobs)
            waited[served] = 0
            left[served] -= 1


@given(st.dictionaries(KEYS, WEIGHTS, min_size=1), BATCHES)
def test_shares_stay_within_a_few_laps_of_the_weights(weights, batches):
    backlogs, lightest = Backlogs(), min(weights.values())
    for key, weight in weights.items():
        backlogs.add(key, 400, weight)
    served = Counter(backlogs.keys((batches * 400)[: 400 // max(batches)]))
    laps = [served[key] * lightest / weight for key, weight in weights.items()]
    assert max(laps) - min(laps) < 3


@given(st.dictionaries(KEYS, WEIGHTS, min_size=1), BATCHES)
def test_the_order_does_not_depend_on_the_sizes_of_the_claims(weights, batches):
    batched, singly = Backlogs(), Backlogs()
    for key, weight in weights.items():
        batched.add(key, sum(batches), weight)
        singly.add(key, sum(batches), weight)
    assert batched.keys(batches) == singly.keys([1] * sum(batches))


@given(st.integers(1, 3), st.integers(1, 10))
def test_a_lap_ends_however_fast_new_keys_arrive(arrivals, warm_up):
    backlogs, visitors = Backlogs(), (f"visitor {number:05}" for number in count())

    def claim_after_arrivals():
        for _ in range(arrivals):
            backlogs.add(next(visitors), 1)
        return backlogs.keys([1])

    for _ in range(warm_up):
        claim_after_arrivals()
    backlogs.add("regular", 1)
    keys_waiting = sum(map(bool, backlogs.jobs.values()))
    assert any(claim_after_arrivals() == ["regular"] for _ in range(keys_waiting))


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(1, 50))
def test_every_lap_gives_a_key_a_job_and_fractions_carry_over(one, other, laps):
    lightest, weight = sorted([one, other])
    shares = [fairness.share(weight, lightest, lap) for lap in range(laps)]
    assert min(shares) >= 1
    assert sum(shares) == laps * weight // lightest


def backlogs_of(**keys):
    """Each key has a number of jobs and a weight."""
    backlogs = Backlogs()
    for key, (n, weight) in keys.items():
        backlogs.add(key, n, weight)
    return backlogs


@pytest.mark.parametrize("batches", [[14], [1] * 14])
def test_four_against_three_gives_the_extra_job_in_every_third_lap(batches):
    assert "".join(backlogs_of(a=(9, 4), b=(9, 3)).keys(batches)) == "ababaab" * 2


def test_many_laps_of_a_few_keys_take_two_queries():
    backlogs = backlogs_of(a=(50, 1), b=(50, 1))
    assert (len(backlogs.claim(100)), backlogs.queries) == (100, 2)


def test_a_key_whose_jobs_another_claimer_took_is_passed_over():
    backlogs = backlogs_of(a=(9, 1), b=(9, 1), c=(9, 1))
    backlogs.claim(1)
    backlogs.jobs["b"].clear()
    assert backlogs.keys([1]) == ["c"]


def test_a_key_that_runs_out_loses_the_rest_of_its_turn():
    backlogs = backlogs_of(a=(1, 9), b=(9, 2), c=(9, 1))
    assert "".join(backlogs.keys([2])) == "ab"
    backlogs.add("a", 9, 9)
    assert "".join(backlogs.keys([2])) == "bc"


def test_a_key_that_ran_out_is_not_asked_again():
    backlogs = backlogs_of(a=(1, 9), b=(9, 1))
    assert (backlogs.keys([2]), backlogs.queries) == (["a", "b"], 3)


def test_shares_follow_at_once_when_the_lightest_key_has_gone():
    backlogs = backlogs_of(a=(1, 1), b=(20, 4))
    assert "".join(backlogs.keys([1] * 5)) == "abbbb"
    backlogs.add("c", 20, 4)
    assert "".join(backlogs.keys([1] * 4)) == "bcbc"
