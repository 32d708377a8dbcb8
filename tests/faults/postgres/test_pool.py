"""Every pooled connection is taken."""

import pytest

import alkstore
from tests.support.waiting import PATIENCE_S, in_background, start_waiting


def test_an_exhausted_pool_is_busy_and_writes_nothing(open_store):
    store = open_store(pool_size=1, busy_timeout_s=0.3)
    queue = store.queue("jobs")

    with store.transaction(), pytest.raises(alkstore.Busy, match="pool_size"):
        in_background(queue.enqueue, "refused").result()

    queue.enqueue("accepted")
    assert [job.payload for job in queue.jobs()] == ["accepted"]


def test_a_call_waits_for_a_connection_to_come_back(open_store):
    store = open_store(pool_size=1, busy_timeout_s=PATIENCE_S)
    queue = store.queue("jobs")

    with store.transaction():
        enqueuer = start_waiting(queue.enqueue, "patient")

    assert queue.get_job(enqueuer.result()).payload == "patient"


def test_sleeping_waiters_hold_no_connection(open_store):
    queue = open_store(pool_size=1).queue("jobs")
    waiters = [start_waiting(queue.claim, timeout=None) for _ in range(3)]

    job_ids = queue.enqueue_many(range(3))

    assert sorted(waiter.result().id for waiter in waiters) == job_ids
