"""Deadlines, taking back, and the handles that are left behind."""

import pytest

from tests.support.jobs import TICK, every_call, ids, seconds
from tests.support.waiting import in_background

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)

LEASE = seconds(300)


def test_a_job_is_taken_back_from_its_deadline_on(queue, clock):
    job_id = queue.enqueue("x")
    first = queue.claim(worker_id="w1")
    clock.advance(LEASE - TICK)
    assert queue.claim() is None
    clock.advance(TICK)

    job = queue.claim(worker_id="w2").job
    assert (job.id, job.attempts, job.worker_id, job.last_error) == (job_id, 2, "w2", "claim expired")
    assert (job.run_at, job.claim_expires_at) == (first.job.run_at, clock.now() + LEASE)


def test_a_job_taken_back_keeps_its_place_in_the_order(queue, clock):
    lapsed = queue.enqueue("x")
    queue.claim()
    clock.advance(1)
    newer, urgent = queue.enqueue("y"), queue.enqueue("z", priority=1)
    clock.advance(LEASE)
    assert [queue.claim().id for _ in range(3)] == [urgent, lapsed, newer]


def test_a_job_that_never_settles_ends_dead(queue, clock):
    job_id = queue.enqueue("x")
    for attempt in [1, 2, 3]:
        assert queue.claim().attempts == attempt
        clock.advance(LEASE)
    healthy = queue.enqueue("y")

    assert queue.claim().id == healthy
    job = queue.get_job(job_id)
    assert (job.state, job.attempts, job.last_error, job.died_at) == ("dead", 3, "claim expired", clock.now())


def test_the_holder_may_settle_late_until_the_job_is_taken_back(store, queue, clock):
    queue.enqueue_many(range(6))
    acked, batched, retried, failed, released, renewed = queue.claim_batch(6)
    clock.advance(10 * LEASE)
    assert queue.stats().processing == len(queue.jobs(state="processing")) == 6

    assert all([acked.ack(), retried.retry("e"), failed.fail("e"), released.release(), renewed.heartbeat()])
    assert queue.ack_batch([batched]) == 1
    store.maintain()
    assert renewed.ack()


@pytest.mark.parametrize("lost_by", ["lapse", "release", "requeue"])
def test_an_old_handle_is_powerless_even_with_the_same_worker_id(queue, clock, lost_by):
    job_id = queue.enqueue("x")
    old = queue.claim(worker_id="w1")
    if lost_by == "lapse":
        clock.advance(LEASE)
    elif lost_by == "release":
        assert old.release()
    else:
        assert old.fail("broken")
        assert queue.requeue(job_id)
    new = queue.claim(worker_id="w1")
    before = queue.get_job(job_id)
    clock.advance(1)

    assert every_call(old) == [False] * 5
    assert queue.ack_batch([old]) == 0
    assert queue.get_job(job_id) == before
    assert queue.ack_batch([old, new, old]) == 1


def test_once_taken_back_a_job_cannot_be_settled_though_no_one_else_holds_it(store, queue, clock):
    queue.enqueue("pending again")
    queue.enqueue("dead", max_attempts=1)
    claims = queue.claim_batch(2)
    clock.advance(LEASE)
    store.maintain()
    before = queue.jobs()

    assert [(job.state, job.last_error) for job in before] == [
        ("pending", "claim expired"),
        ("dead", "claim expired"),
    ]
    assert [every_call(claim) for claim in claims] == [[False] * 5] * 2
    assert queue.jobs() == before


def test_a_job_acked_at_its_deadline_never_runs_again(open_store, queue, clock):
    job_ids = queue.enqueue_many(range(500))
    claims = queue.claim_batch(500)
    rival = open_store(clock=clock).queue("emails")
    clock.advance(LEASE)
    assert claims[-1].ack()

    acking = in_background(lambda: [claim.id for claim in claims if claim.ack()])
    reclaimed = []
    while not acking.done():
        reclaimed += ids(rival.claim_batch(20))
    reclaimed += ids(rival.claim_batch(500))

    assert sorted([claims[-1].id, *acking.result(), *reclaimed]) == job_ids
