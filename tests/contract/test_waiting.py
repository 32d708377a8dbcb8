"""Waiters: what wakes them, and what ends them."""

import time

import pytest

from alkstore import Closed, JobFailed, JobNotFound, Timeout
from tests.support.jobs import ids, seconds
from tests.support.waiting import PATIENCE_S, in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=6)


@pytest.fixture
def queue(live_store):
    return live_store.queue("emails", done_retention_s=3600)


def test_waits_use_real_time_whatever_the_stores_clock(store):
    queue = store.queue("emails")
    job_id = queue.enqueue("x", delay=3600)
    started = time.monotonic()
    assert queue.claim(timeout=0.03) is None
    assert queue.claim_batch(2, timeout=seconds(0.03)) == []
    assert list(queue.claims(timeout=0.03)) == []
    with pytest.raises(Timeout):
        queue.wait_result(job_id, timeout=0.03)
    assert time.monotonic() - started >= 0.11


def test_a_waiter_wakes_on_a_commit_from_any_connection(live_store, open_store, queue, connect):
    connection = connect()

    def in_a_store_transaction():
        with live_store.transaction() as tx:
            return queue.enqueue("x", tx=tx)

    def on_the_callers_connection():
        job_id = queue.enqueue("x", tx=connection)
        connection.commit()
        return job_id

    for commit_a_job in [
        lambda: queue.enqueue("x"),
        lambda: open_store().queue("emails").enqueue_many(["x"])[0],
        in_a_store_transaction,
        on_the_callers_connection,
    ]:
        waiter = start_waiting(queue.claim, timeout=None)
        assert commit_a_job() == waiter.result().id


def test_a_waiter_wakes_when_a_job_is_handed_back(queue):
    job_id = queue.enqueue("x", max_attempts=10)
    claim = queue.claim()
    for hand_back in [
        lambda claim: claim.release(),
        lambda claim: claim.retry("again", delay=0.01),
        lambda claim: claim.fail("broken") and queue.requeue(job_id),
    ]:
        waiter = start_waiting(queue.claim, timeout=None)
        assert hand_back(claim)
        claim = waiter.result()
        assert claim.id == job_id


def test_a_waiter_wakes_when_a_delay_falls_due_and_not_before(queue):
    queue.enqueue("distant", delay=3600)
    waiter = start_waiting(queue.claim, timeout=None)
    job_id = queue.enqueue("soon", delay=0.1)
    job = waiter.result().job
    assert job.id == job_id
    assert job.claimed_at >= job.run_at


def test_a_waiter_wakes_when_a_deadline_falls_due_and_not_before(live_store):
    queue = live_store.queue("emails", visibility_timeout_s=0.1)
    queue.enqueue("x")
    first = queue.claim()
    second = queue.claim(timeout=PATIENCE_S)
    assert (second.id, second.attempts) == (first.id, 2)
    assert second.job.claimed_at >= first.job.claim_expires_at


def test_a_waiting_batch_returns_what_there_is_without_filling_up(queue):
    waiter = start_waiting(queue.claim_batch, 10, timeout=None)
    job_ids = queue.enqueue_many(["a", "b"])
    assert ids(waiter.result()) == job_ids


def test_one_commit_wakes_as_many_waiters_as_it_has_jobs(queue):
    waiters = [in_background(queue.claim, timeout=None) for _ in range(3)]
    waiters.append(start_waiting(queue.claim, timeout=None))
    job_ids = queue.enqueue_many(["a", "b", "c", "d"])
    assert sorted(waiter.result().id for waiter in waiters) == job_ids


def test_a_queue_with_a_long_and_awkward_name_wakes_too(live_store):
    queue = live_store.queue("🐘\"';" * 60)
    waiter = start_waiting(queue.claim, timeout=None)
    assert queue.enqueue("x") == waiter.result().id


def test_no_wake_is_missed_when_commits_race_with_falling_asleep(open_store, queue):
    other = open_store()
    replies = other.queue("replies")

    def echo():
        for claim in other.queue("emails").claims():
            replies.enqueue(claim.payload)
            if claim.payload == 29:
                return

    echoing = in_background(echo)
    for number in range(30):
        queue.enqueue(number)
        assert replies.claim(timeout=PATIENCE_S).payload == number
    echoing.result()


def test_the_iterators_timeout_starts_again_after_each_job(queue):
    job_ids = queue.enqueue_many(["a", "b"])
    claimed = []
    for claim in queue.claims(timeout=0.02):
        claimed.append(claim.id)
        time.sleep(0.04)  # Work that outlasts the timeout.
    assert claimed == job_ids


def test_without_wake_workers_waiters_still_find_jobs(open_store):
    queue = open_store(wake_workers=False).queue("emails")
    waiter = start_waiting(queue.claim, timeout=None)
    assert open_store(wake_workers=False).queue("emails").enqueue("x") == waiter.result().id


def test_waiters_hold_no_pooled_connection(open_store):
    queue = open_store(pool_size=1).queue("emails")
    waiters = [start_waiting(queue.claim, timeout=None) for _ in range(2)]
    job_ids = queue.enqueue_many(["a", "b"])
    assert sorted(waiter.result().id for waiter in waiters) == job_ids


def test_wait_result_outlasts_a_retry_and_returns_the_result(open_store, queue):
    job_id = queue.enqueue("x")
    waiter = start_waiting(queue.wait_result, job_id)
    worker = open_store().queue("emails")
    worker.claim().retry("again", delay=0)
    worker.claim().ack({"sent": 1})
    assert waiter.result() == queue.wait_result(job_id, timeout=0) == {"sent": 1}


def test_wait_result_raises_job_failed_for_a_dead_job(queue):
    job_id = queue.enqueue("x")
    waiter = start_waiting(queue.wait_result, job_id)
    queue.claim().fail("no such address")
    with pytest.raises(JobFailed, match="no such address") as failure:
        waiter.result()
    assert failure.value.job == queue.get_job(job_id)


def test_wait_result_raises_job_not_found_for_a_job_that_is_gone(live_store):
    queue = live_store.queue("emails")
    for remove in [queue.cancel, lambda _: queue.claim().ack("unkept")]:
        job_id = queue.enqueue("x")
        waiter = start_waiting(queue.wait_result, job_id)
        assert remove(job_id)
        with pytest.raises(JobNotFound):
            waiter.result()


def test_wait_result_with_no_timeout_to_spare_does_not_wait(live_store, queue):
    job_id = queue.enqueue("x")
    with pytest.raises(Timeout):
        queue.wait_result(job_id, timeout=0)
    with pytest.raises(JobNotFound):
        live_store.queue("other").wait_result(job_id)


def test_closing_the_store_ends_every_waiter_with_closed(live_store, queue):
    job_id = queue.enqueue("x", delay=3600)
    waiters = [
        in_background(queue.claim, timeout=None),
        in_background(lambda: list(queue.claims())),
        start_waiting(queue.wait_result, job_id),
    ]
    live_store.close()
    for waiter in waiters:
        with pytest.raises(Closed):
            waiter.result()
