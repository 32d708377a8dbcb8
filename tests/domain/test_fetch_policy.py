"""The worker's step function."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_app.api.claim import Claim
from alkstore_domain.jobs.transitions import SetState
from alkstore_domain.polling import MAX_POLL_S, PollBackoff
from alkstore_domain.ports.runner import Step
from alkstore_domain.worker import fetch_policy
from tests.domain.rows import job_row

HALF = fetch_policy.MAX_BATCH_BYTES // 2

EAGER = PollBackoff(0.01)
NOW = 100.0


def rota(*names, **fields):
    return tuple(Source(name, EAGER, **fields) for name in names)


def step(rota, free=10, finished=0, trial_until=0.0):
    return fetch_policy.step(rota, NOW, free=free, finished=finished, trial_until=trial_until)


@given(st.lists(st.floats(0, 2 * NOW), max_size=5), st.integers(0, 50), st.integers(0, 50))
def test_a_step_writes_what_has_finished_claims_only_what_fits_or_else_rests(instants, free, finished):
    taken = step(tuple(Source(str(n), EAGER, at) for n, at in enumerate(instants)), free, finished)
    assert taken.write == (finished > 0)
    assert (taken.claim is not None) == (free > 0 and any(at <= NOW for at in instants))
    assert taken.claim is None or (1 <= taken.claim.n <= free and taken.claim.source.look_at <= NOW)
    assert (0 < taken.rest_s <= MAX_POLL_S) == (not taken.write and taken.claim is None)


def test_busy_queues_take_turns_and_share_the_free_slots():
    sources, turns = rota("a", "b", "c"), []
    for _ in range(6):
        claim = step(sources).claim
        turns.append((claim.source.queue, claim.n))
        sources = fetch_policy.after_work(sources, claim, 0, EAGER)
    assert turns == [("a", 4), ("b", 4), ("c", 4)] * 2


def test_an_empty_queue_leaves_its_share_to_the_others():
    sources = rota("empty", "busy")
    claim = step(fetch_policy.after_nothing(sources, step(sources).claim, None, False, NOW)).claim
    assert (claim.source.queue, claim.n) == ("busy", 10)


def test_it_rests_until_the_next_job_is_due():
    sources = (Source("a", PollBackoff(1.0)),)
    assert step(fetch_policy.after_nothing(sources, step(sources).claim, 0.25, False, NOW)) == Step(False, None, 0.25)


def test_a_hint_makes_its_queue_due_and_only_a_named_one_makes_it_eager():
    slow = (Source("a", PollBackoff(1.0), NOW + 1), Source("b", PollBackoff(1.0), NOW + 1))
    assert fetch_policy.after_hint(slow, "b", True, EAGER) == (slow[0], Source("b", EAGER, hopeful=True))
    assert fetch_policy.after_hint(slow, "b", False, EAGER) == (slow[0], Source("b", PollBackoff(1.0)))


def test_it_is_drained_only_when_every_queue_was_found_empty():
    empty = rota("a", look_at=NOW + 1)
    assert fetch_policy.is_drained(empty, NOW)
    assert not fetch_policy.is_drained(empty + rota("b"), NOW)
    assert not fetch_policy.is_drained(empty + rota("b", look_at=NOW + 1, held_back=True), NOW)


def test_suspects_are_claimed_singly_and_not_during_anothers_trial():
    (source,) = sources = rota("a", has_suspects=True)
    assert step(sources).claim == Claim(source, 1, True)
    assert step(sources, trial_until=NOW + 1).claim == Claim(source, 10, False)


def test_a_queue_is_cleared_of_suspects_only_by_a_claim_that_could_have_found_them():
    sources = rota("a", has_suspects=True)
    for looked in [True, False]:
        claim = Claim(sources[0], 1, looked)
        assert fetch_policy.after_work(sources, claim, 0, EAGER)[0].has_suspects is not looked
        assert fetch_policy.after_nothing(sources, claim, None, False, NOW)[0].has_suspects is not looked


def test_of_a_batchs_suspects_only_the_first_is_started():
    errors = [None, CLAIM_EXPIRED, "boom", CLAIM_EXPIRED]
    jobs = [job_row(id=n, last_error=error) for n, error in enumerate(errors)]
    assert fetch_policy.one_suspect_at_a_time(jobs) == (jobs[:3], jobs[3:])
    assert fetch_policy.one_suspect_at_a_time(jobs[:3]) == (jobs[:3], [])


def test_a_suspects_last_attempt_is_on_trial_to_its_end():
    assert 0 < fetch_policy.trial_s(job_row(attempts=2, max_attempts=3)) < math.inf
    assert fetch_policy.trial_s(job_row(attempts=3, max_attempts=3)) == math.inf


@pytest.mark.parametrize(
    ("sizes", "count"),
    [([], 0), ([0, 0, 0], 3), ([HALF, HALF, 1], 2), ([HALF, HALF + 1], 1), ([3 * HALF, 0], 1), ([1, 3 * HALF], 1)],
)
@pytest.mark.parametrize("field", ["result", "error"])
def test_a_batch_is_bounded_in_bytes_and_never_empty(sizes, count, field):
    assert fetch_policy.batch_size(SetState(job_row(), "done", 1, **{field: "x" * size}) for size in sizes) == count
