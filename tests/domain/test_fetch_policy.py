"""What a worker claims next, and when it waits."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.transitions import DeleteJob, SetState
from alkstore_domain.polling import MAX_POLL_S, PollBackoff
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.fetch_policy import Fetch, FetchState, NextAction, QueuePoll
from tests.domain.rows import job_row

HALF = 4 * 2**20  # of a batch
EAGER, SLOW = PollBackoff(0.01), PollBackoff(1.0)
NOW = 100.0
JOB, RESCUED = job_row(id=1), job_row(id=2, attempts=2, reason=Reason.LEASE_EXPIRED)


def serving(*queues, **fields):
    return FetchState(tuple(QueuePoll(queue, EAGER)._replace(**fields) for queue in queues), EAGER, places(queues))


def places(queues):
    return {queue: place for place, queue in enumerate(queues)}


def next_action(state, now=NOW, free=10, finished=0, **others):
    return fetch_policy.next_action(state, now, free=free, finished=finished, **others)


def after_claiming(state, *jobs):
    return fetch_policy.after_jobs(state, next_action(state).fetch, jobs, NOW)


def after_finding_nothing(state, due_in_s=None, blocked=False):
    return fetch_policy.after_nothing(state, next_action(state).fetch, due_in_s, blocked, NOW)


@given(st.lists(st.floats(0, 2 * NOW), max_size=5), st.integers(0, 50), st.integers(0, 50))
def test_a_worker_writes_what_has_finished_claims_only_what_fits_or_else_waits(instants, free, finished):
    state = FetchState(tuple(QueuePoll(str(n), EAGER, at) for n, at in enumerate(instants)), EAGER, {})
    kind, fetch, wait_s = next_action(state, free=free, finished=finished)
    assert (fetch is not None) == (free > 0 and any(at <= NOW for at in instants))
    assert fetch is None or (1 <= fetch.n <= free and fetch.poll.poll_at <= NOW)
    assert kind == ("work" if finished or fetch else "wait")
    assert (0 < wait_s <= MAX_POLL_S) == (kind == "wait")


def test_a_new_worker_polls_its_only_queue_at_once():
    state = fetch_policy.initial("a", 0.01)
    assert state == serving("a")
    assert next_action(state, now=0.0, free=1) == NextAction("work", Fetch(state.queues[0], 1, skip_rescued=False))


def test_busy_queues_take_turns_and_share_the_free_slots():
    state, turns = serving("a", "b", "c"), []
    for _ in range(6):
        fetch = next_action(state).fetch
        turns.append((fetch.poll.queue, fetch.n))
        state = after_claiming(state, JOB)
    assert turns == [("a", 4), ("b", 4), ("c", 4)] * 2


def test_an_empty_queue_leaves_its_share_to_the_others():
    fetch = next_action(after_finding_nothing(serving("empty", "busy"))).fetch
    assert (fetch.poll.queue, fetch.n) == ("busy", 10)


def test_work_is_expected_only_after_a_claim_that_found_some():
    assert after_claiming(serving("a", backoff=SLOW), JOB) == serving("a", expect_work=True)._replace(last_polled="a")
    slower = serving("a", backoff=PollBackoff(0.03), poll_at=NOW + 0.01)._replace(last_polled="a")
    assert after_finding_nothing(serving("a", expect_work=True)) == slower


def test_it_waits_until_the_next_job_is_due_unless_it_has_no_free_slot():
    state = after_finding_nothing(serving("a", backoff=SLOW), due_in_s=0.25)
    assert next_action(state) == NextAction("wait", wait_s=0.25)
    assert next_action(state, free=0) == NextAction("wait", wait_s=MAX_POLL_S)


def test_a_wakeup_makes_its_queue_due_and_only_a_matched_one_resets_the_backoff():
    state = serving("a", "b", backoff=SLOW, poll_at=NOW + 1)
    untouched = state.queues[0]
    assert fetch_policy.after_wakeup(state, "b").queues == (untouched, QueuePoll("b", EAGER, expect_work=True))
    assert fetch_policy.after_wakeup(state, None).queues == (QueuePoll("a", SLOW), QueuePoll("b", SLOW))


def test_a_burst_ends_once_every_queue_was_found_empty_twice():
    empty = after_finding_nothing(serving("a"))
    assert [next_action(empty, may_exit=may_exit).kind for may_exit in (False, True)] == ["wait", "confirm idle"]
    confirming = fetch_policy.confirm_idle(empty)
    assert confirming.queues[0].poll_at == 0
    assert next_action(after_finding_nothing(confirming), may_exit=True).kind == "exit"
    found_more = after_finding_nothing(after_claiming(confirming, JOB))
    assert next_action(found_more, may_exit=True).kind == "confirm idle"


def test_a_burst_waits_for_a_queue_that_is_blocked_or_yet_to_be_polled():
    one_empty = after_finding_nothing(serving("a", "b", poll_at=NOW))
    assert next_action(one_empty, free=0, may_exit=True).kind == "wait"
    assert next_action(after_finding_nothing(one_empty, blocked=True), may_exit=True).kind == "wait"


def test_of_a_batchs_rescued_jobs_only_the_first_is_started():
    reasons = [None, "lease_expired", "failed", "lease_expired"]
    jobs = [job_row(id=n, reason=reason, last_error="claim expired") for n, reason in enumerate(reasons)]
    assert fetch_policy.split_claimed(jobs) == (jobs[:3], jobs[3:])
    assert fetch_policy.split_claimed(jobs[:3]) == (jobs[:3], [])


def test_rescued_jobs_are_skipped_during_a_quarantine_and_then_claimed_singly():
    state = after_claiming(serving("a"), JOB, RESCUED, RESCUED._replace(id=3, attempts=1, max_attempts=1))
    (poll,) = state.queues
    assert state.quarantined == RESCUED.claim_key
    assert next_action(state, now=NOW + 0.49).fetch == Fetch(poll, 10, skip_rescued=True)
    assert next_action(state, now=NOW + 0.5).fetch == Fetch(poll, 1, skip_rescued=False)


def test_one_queues_rescued_jobs_do_not_slow_another():
    state = FetchState((QueuePoll("a", EAGER), QueuePoll("b", EAGER, has_rescued=True)), EAGER, places("ab"))
    assert next_action(state).fetch.n == 5


def test_a_last_attempt_is_quarantined_until_its_transition_is_written():
    state = after_finding_nothing(after_claiming(serving("a"), RESCUED._replace(attempts=3)))
    assert state.quarantine_until == math.inf
    assert fetch_policy.after_written(state, {RESCUED.claim_key}) == state
    ended = fetch_policy.after_written(state, {JOB.claim_key})
    assert (ended.quarantined, ended.quarantine_until, ended.queues[0].poll_at) == (None, 0, 0)


def test_a_write_outside_a_quarantine_causes_no_poll():
    idle = after_finding_nothing(serving("a"))
    assert fetch_policy.after_written(idle, ()) == idle


@pytest.mark.parametrize(
    ("had_rescued", "skip_rescued", "claimed", "has_rescued"),
    [
        pytest.param(False, False, [RESCUED], False, id="the only one was started"),
        pytest.param(False, False, [RESCUED, RESCUED], True, id="one was given back"),
        pytest.param(True, False, [RESCUED], True, id="more may follow"),
        pytest.param(True, False, [JOB, RESCUED], False, id="an ordinary job came first"),
        pytest.param(True, False, [], False, id="the queue was empty"),
        pytest.param(True, True, [JOB], True, id="a claim that skipped them proves nothing"),
        pytest.param(True, True, [], True, id="nor does an empty one"),
        pytest.param(False, True, [], False, id="none was ever seen"),
    ],
)
def test_whether_a_queue_is_thought_to_have_rescued_jobs(had_rescued, skip_rescued, claimed, has_rescued):
    state = serving("a", has_rescued=had_rescued)
    fetch = Fetch(state.queues[0], 2, skip_rescued)
    if claimed:
        state = fetch_policy.after_jobs(state, fetch, claimed, NOW)
    else:
        state = fetch_policy.after_nothing(state, fetch, None, False, NOW)
    assert state.queues[0].has_rescued is has_rescued


@pytest.mark.parametrize(
    ("sizes", "count"),
    [([], 0), ([0, 0, 0], 3), ([HALF, HALF, 1], 2), ([HALF, HALF + 1], 1), ([3 * HALF, 0], 1), ([1, 3 * HALF], 1)],
)
@pytest.mark.parametrize("field", ["result", "error"])
def test_a_batch_is_bounded_in_bytes_and_never_empty(sizes, count, field):
    batch = [SetState(JOB, Reason.DONE, "done", 1, **{field: "x" * size}) for size in sizes]
    assert fetch_policy.batch_size(batch) == count


def test_deletions_take_no_room_in_a_batch():
    assert fetch_policy.batch_size([DeleteJob(job_row(payload="x" * HALF), Reason.DONE)] * 3) == 3


def test_only_jobs_that_are_quicker_than_a_commit_are_waited_for():
    assert fetch_policy.linger_s(10, 10, first_run_s=0.001, commit_s=0.002) == 0.002
    assert fetch_policy.linger_s(10, 10, first_run_s=0.002, commit_s=0.002) == 0
    assert fetch_policy.linger_s(10, 10, first_run_s=0.001, commit_s=5) == 0.02
    assert fetch_policy.linger_s(10, 10, first_run_s=0.02, commit_s=5) == 0


def test_a_jobs_history_counts_towards_the_size_of_a_batch():
    retried = SetState(job_row(history="x" * HALF), Reason.FAILED, "ready", 1)
    assert fetch_policy.batch_size([retried] * 3) == 2


def test_a_queue_is_due_at_the_instant_of_its_poll():
    assert fetch_policy.due_queues(serving("a", poll_at=NOW), NOW) == {"a"}


def test_only_the_rescued_job_that_starts_decides_how_long_it_runs_alone():
    state = after_claiming(serving("a"), RESCUED, RESCUED._replace(id=3, attempts=3))
    assert state.quarantine_until < math.inf


def test_a_large_worker_claims_500_at_a_time_and_does_not_wait_for_them():
    assert [next_action(serving("a"), free=free).fetch.n for free in (499, 1000)] == [499, 500]
    assert [fetch_policy.linger_s(claimed, 501, 0.001, 0.002) for claimed in (499, 500)] == [0.002, 0]


def test_a_worker_waits_for_a_claim_that_fills_all_of_its_slots():
    assert fetch_policy.linger_s(500, 500, 0.001, 0.002) == 0.002
