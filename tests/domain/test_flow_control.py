from collections import Counter
from fractions import Fraction
from itertools import combinations_with_replacement

from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.limits import concurrency
from alkstore_domain.limits.concurrency import KEY_BATCH, Candidate, KeyRecheck, Partition
from alkstore_domain.limits.queue_control import UNRESTRICTED
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from tests.domain.rows import job_row

START = 2_000_000_000_000_000

any_rate = st.builds(RateLimit, st.integers(1, 50), st.integers(1, 1000), st.integers(1, 10))
# The time since the last request, and how many permits this one wants.
demand = st.lists(st.tuples(st.integers(0, 5) | st.integers(0, 2000), st.integers(1, 12)), max_size=25)
keys = st.sampled_from("abc")
candidates = st.lists(st.just((None, None)) | st.tuples(keys, st.integers(1, 4)), max_size=20).map(
    lambda partitions: [Candidate(job_id, *partition) for job_id, partition in enumerate(partitions)]
)


def serve(rate, requests):
    """The control and the time afterwards, and the instant of each claim."""
    control, now, claims = UNRESTRICTED.with_rate(rate), START, []
    for gap, wanted in requests:
        now += gap
        if allowed := control.allowance(wanted, now):
            control = control.after_claims(allowed, now)
            claims += [now] * allowed
    return control, now, claims


def within_bound(rate, claims):
    windows = combinations_with_replacement(sorted(set(claims)), 2)
    return all(
        sum(start <= at <= end for at in claims) <= rate.burst + Fraction((end - start) * rate.limit, rate.per)
        for start, end in windows
    )


@given(any_rate, demand)
def test_a_throttle_allows_all_that_the_bound_does_in_any_window_and_no_more(rate, requests):
    control, now, claims = serve(rate, requests)
    claims += [now] * control.allowance(1000, now)
    assert within_bound(rate, claims)
    assert not within_bound(rate, [*claims, now])


@given(any_rate, demand)
def test_the_wait_ends_at_the_first_instant_with_a_permit(rate, requests):
    control, now, _ = serve(rate, requests)
    wait = control.wait(now)
    assert control.allowance(1, now + wait) == 1
    assert wait == 0 or control.allowance(1, now + wait - 1) == 0


@given(any_rate, demand)
def test_a_named_rate_is_the_same_rule_and_a_refusal_costs_nothing(rate, requests):
    used, now, taken = RateState(), START, []
    for gap, _ in requests:
        now += gap
        wait, after = rate.try_take(used, now)
        assert (after == used) == (wait > 0)
        used, taken = after, taken if wait else [*taken, now]
    assert taken == serve(rate, [(gap, 1) for gap, _ in requests])[2]


@given(any_rate, demand)
def test_a_state_whose_burst_is_whole_again_can_be_forgotten(rate, requests):
    used = serve(rate, requests)[0].used
    now = max(START, used.tat + 1)
    assert rate.try_take(used, now) == rate.try_take(RateState(), now)


@given(any_rate, demand)
def test_a_pause_allows_nothing_and_forgets_nothing(rate, requests):
    control, now, _ = serve(rate, requests)
    paused = control.with_pause(True)
    for still_paused in (paused, paused.with_rate(None), paused.with_rate(RateLimit(99, 1, 1))):
        assert (still_paused.allowance(5, now), still_paused.wait(now)) == (0, None)
    assert paused.with_rate(rate).with_pause(False) == control
    assert control.with_rate(None) == UNRESTRICTED


@given(candidates, st.dictionaries(keys, st.integers(0, 4)), st.integers(1, 20))
def test_admission_takes_the_first_jobs_with_room_and_accounts_for_those_it_passes(jobs, running, n):
    before = dict(running)
    admission = concurrency.admit(jobs, running, n)
    assert running == before
    assert admission.admitted == sorted(set(admission.admitted))[:n]
    considered = jobs[: admission.admitted[-1] + 1] if len(admission.admitted) == n else jobs
    for job in considered:
        ahead = sum(jobs[other].key == job.key for other in admission.admitted if other < job.id)
        fits = job.key is None or (job.key in running and running[job.key] + ahead < job.limit)
        assert (job.id in admission.admitted) == fits
        assert fits or Partition(job.key, job.limit) in (admission.full if job.key in running else admission.contended)
    started = Counter(jobs[job_id].key for job_id in admission.admitted)
    assert admission.running == {key: count + started[key] for key, count in running.items()}
    assert all(admission.running[partition.key] >= partition.limit for partition in admission.full)


@given(st.integers(0, 2 * KEY_BATCH), st.integers(1, 3))
def test_the_key_budget_keeps_the_longest_prefix_that_fits(key_count, jobs_per_key):
    jobs = [Candidate(n, str(n // jobs_per_key), 1) for n in range(key_count * jobs_per_key)]
    assert concurrency.within_key_budget(jobs) == jobs[: KEY_BATCH * jobs_per_key]


def test_only_a_deleted_job_goes_on_occupying_its_slot():
    jobs = [job_row(concurrency_key="k", claim_expires_at=99), job_row(id=2)]
    assert concurrency.rechecks_after_change(jobs) == [KeyRecheck("q", "k", 1)]
    assert concurrency.rechecks_after_delete(jobs) == [KeyRecheck("q", "k", 1, token=7, held_until=99)]
