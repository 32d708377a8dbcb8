"""Which jobs a claim gives out, and in what order."""

import random

import pytest

from tests.support.jobs import TICK, ids, seconds
from tests.support.waiting import in_background

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)


def test_a_claim_uses_an_attempt_and_records_its_holder_and_deadline(queue, clock):
    job_id = queue.enqueue("x")
    clock.advance(7)
    claim = queue.claim(worker_id="w1")

    assert (claim.id, claim.payload, claim.attempts) == (job_id, "x", 1)
    for job in [claim.job, queue.get_job(job_id)]:
        assert (job.state, job.attempts, job.worker_id) == ("processing", 1, "w1")
        assert (job.claimed_at, job.claim_expires_at) == (clock.now(), clock.now() + seconds(300))
    assert queue.claim() is None


def test_an_empty_queue_gives_nothing_whatever_other_queues_hold(store, queue):
    store.queue("other").enqueue("x")
    assert queue.claim() is None
    assert queue.claim_batch(5) == []
    assert list(queue.claims(timeout=0)) == []


def test_a_batch_is_at_most_n_jobs_each_with_its_own_lease(store, queue, clock):
    job_ids = [store.queue("emails", visibility_timeout_s=lease).enqueue("x") for lease in [10, 20, 30]]
    first, second = queue.claim_batch(2, worker_id="w1"), queue.claim_batch(2, worker_id="w2")

    assert (ids(first), ids(second)) == (job_ids[:2], job_ids[2:])
    assert [(c.job.worker_id, c.job.claim_expires_at - clock.now()) for c in first + second] == [
        ("w1", seconds(10)),
        ("w1", seconds(20)),
        ("w2", seconds(30)),
    ]


@pytest.mark.parametrize("batch", [1, 7])
def test_order_is_priority_descending_then_run_at_then_id(store, queue, clock, batch):
    draw = random.Random(0).choice
    plans = [(draw([-(2**31), 0, 1, 2**31 - 1]), draw([-5, 0, 5, 10])) for _ in range(40)]
    with store.transaction() as tx:
        keys = [(-rank, delay, queue.enqueue("x", priority=rank, delay=delay, tx=tx)) for rank, delay in plans]
    clock.advance(10)

    claimed = []
    while claims := queue.claim_batch(batch):
        claimed += ids(claims)
    assert claimed == [job_id for *_, job_id in sorted(keys)]


def test_order_is_exact_when_a_thousand_jobs_fall_due_between_two_claims(queue, clock):
    queue.enqueue("ready all along")
    queue.enqueue_many(range(999), delay=1)
    urgent = queue.enqueue("urgent", delay=2, priority=1)
    clock.advance(2)
    assert queue.claim().id == urgent


def test_no_job_is_left_behind_when_more_fall_due_at_once(queue, clock):
    job_ids = queue.enqueue_many(range(2500), delay=1)
    clock.advance(1)
    claimed = []
    while claims := queue.claim_batch(2000):
        claimed += ids(claims)
    assert sorted(claimed) == job_ids


def test_a_delayed_job_is_claimable_from_its_run_at_and_holds_up_no_other(queue, clock):
    delayed = queue.enqueue("later", delay=10, priority=9)
    ready = queue.enqueue("now")
    clock.advance(seconds(10) - TICK)
    assert ids(queue.claim_batch(5)) == [ready]
    clock.advance(TICK)
    assert ids(queue.claim_batch(5)) == [delayed]


def test_the_iterator_claims_one_job_at_a_time(queue):
    job_ids = queue.enqueue_many(["a", "b", "c"])
    claims = iter(queue.claims(worker_id="w1", timeout=0))
    first = next(claims)
    assert first.job.worker_id == "w1"
    assert (queue.stats().processing, queue.stats().ready) == (1, 2)
    assert ids([first, *claims]) == job_ids


def test_threads_sharing_a_handle_never_hold_one_job_twice(queue):
    def produce_and_consume():
        enqueued, claimed = [], []
        for _ in range(10):
            enqueued += queue.enqueue_many(range(3))
            claims = queue.claim_batch(2)
            assert queue.ack_batch(claims) == len(claims)
            claimed += ids(claims)
        return enqueued, claimed

    outcomes = [thread.result() for thread in [in_background(produce_and_consume) for _ in range(6)]]
    enqueued = [job_id for job_ids, _ in outcomes for job_id in job_ids]
    claimed = [job_id for _, job_ids in outcomes for job_id in job_ids] + ids(queue.claim_batch(1000))
    assert len(set(enqueued)) == 180
    assert sorted(claimed) == sorted(enqueued)


def test_stale_planner_statistics_do_not_make_a_claim_take_more(queue, database):
    queue.enqueue("x")
    database.execute(f"ANALYZE {database.table('jobs')}")
    queue.enqueue_many(range(1000))
    assert len(queue.claim_batch(1)) == 1
    assert queue.stats().processing == 1
