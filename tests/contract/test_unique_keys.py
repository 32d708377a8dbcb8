"""Unique keys: while a job with the key is pending or processing, no second one is added."""

import pytest

from alkstore import InvalidName
from tests.support.jobs import TICK, ids, payloads, seconds
from tests.support.waiting import start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=14)


def test_a_pending_or_processing_twin_answers_for_the_job_and_is_left_as_it_was(queue, clock):
    first = queue.enqueue("first", unique_key="k", delay=5)
    assert queue.enqueue("scheduled", unique_key="k", priority=9) == first
    assert queue.claim() is None
    clock.advance(5)
    assert queue.enqueue("due", unique_key="k") == first
    claim = queue.claim()
    assert queue.enqueue("processing", unique_key="k") == first
    assert claim.retry("again")
    assert queue.enqueue_many(["a", "b"], unique_key="k") == [first, first]
    assert [(job.payload, job.priority) for job in queue.jobs()] == [("first", 0)]


def test_a_key_is_free_again_however_its_job_ends(store):
    queue = store.queue("emails", done_retention_s=3600, max_attempts=1)
    endings = [
        lambda claim: claim.ack(),
        lambda claim: claim.fail("broken"),
        lambda claim: claim.retry("the last attempt"),
        lambda claim: queue.cancel(claim.id),
        lambda claim: queue.purge("processing"),
    ]
    job_ids = set()
    for end in endings:
        job_ids.add(queue.enqueue("x", unique_key="k"))
        assert end(queue.claim())
    assert len(job_ids | {queue.enqueue("x", unique_key="k")}) == len(endings) + 1


def test_keys_are_exact_and_belong_to_their_queue(store, queue):
    keys = ["k", "K", "k ", "1", "01", "'\"\\%", "🐘" * 255]
    job_ids = [queue.enqueue(key, unique_key=key) for key in keys]
    assert [queue.enqueue("twin", unique_key=key) for key in keys] == job_ids
    assert payloads(queue) == keys
    assert store.queue("other").enqueue("x", unique_key="k") not in job_ids
    with pytest.raises(InvalidName):
        queue.enqueue("x", unique_key="")


def test_a_batch_with_one_key_adds_its_first_payload(queue):
    assert queue.enqueue_many(["a", "b"], unique_key="k") == ids(queue.jobs()) * 2
    assert payloads(queue) == ["a"]


def test_an_expired_pending_twin_goes_dead_and_does_not_count(queue, clock):
    old = queue.enqueue("old", unique_key="k", expires=5)
    clock.advance(seconds(5) - TICK)
    assert queue.enqueue("early", unique_key="k") == old
    clock.advance(TICK)
    queue.enqueue("new", unique_key="k")
    assert (payloads(queue, state="dead"), payloads(queue, state="pending")) == (["old"], ["new"])


def test_a_processing_twin_counts_past_its_expiry(queue, clock):
    job_id = queue.enqueue("x", unique_key="k", expires=5)
    claim = queue.claim()
    clock.advance(5)
    assert queue.enqueue("twin", unique_key="k") == job_id
    assert claim.ack()


def test_a_dead_job_is_requeued_only_while_it_has_no_twin(queue, clock):
    dead = queue.enqueue("dead", unique_key="k")
    assert queue.claim().fail("broken")
    queue.enqueue("twin", unique_key="k", expires=5)
    assert queue.requeue(dead) is False
    claim = queue.claim()
    assert queue.requeue(dead) is False
    assert claim.release()
    clock.advance(5)
    assert queue.requeue(dead) is True
    assert queue.enqueue("x", unique_key="k") == dead


def test_a_pending_twin_is_not_claimed_until_the_caller_commits(queue, connect, orders):
    job_id = queue.enqueue("x", unique_key="k")
    connection = connect()
    assert queue.enqueue("twin", unique_key="k", tx=connection) == job_id
    worker = start_waiting(lambda: (queue.claim(timeout=None).id, orders.committed()))
    orders.add(connection, 1)
    connection.commit()
    assert worker.result() == (job_id, [1])


def test_a_rollback_undoes_a_unique_job_and_the_death_of_its_expired_twin(queue, connect, clock):
    queue.enqueue("old", unique_key="expired", expires=5)
    clock.advance(5)
    connection = connect()
    queue.enqueue("new", unique_key="expired", tx=connection)
    assert queue.enqueue("a", unique_key="k", tx=connection) == queue.enqueue("b", unique_key="k", tx=connection)
    connection.rollback()
    assert (payloads(queue), payloads(queue, state="dead")) == (["old"], [])


@pytest.mark.parametrize(("ending", "survivor"), [("commit", "first"), ("rollback", "second")])
def test_an_enqueue_behind_an_open_one_gets_the_one_job_and_a_usable_transaction(
    queue, connect, orders, ending, survivor
):
    first, second = connect(), connect()
    queue.enqueue("first", unique_key="k", tx=first)
    behind = start_waiting(queue.enqueue, "second", unique_key="k", tx=second)
    getattr(first, ending)()
    job_id = behind.result()
    orders.add(second, 1)
    second.commit()
    assert [(job.id, job.payload) for job in queue.jobs()] == [(job_id, survivor)]
    assert orders.committed() == [1]


def test_a_requeue_loses_to_a_twin_that_commits_meanwhile(queue, connect):
    dead = queue.enqueue("dead", unique_key="k")
    assert queue.claim().fail("broken")
    connection = connect()
    queue.enqueue("twin", unique_key="k", tx=connection)
    requeue = start_waiting(queue.requeue, dead)
    connection.commit()
    assert requeue.result() is False
    assert payloads(queue, state="pending") == ["twin"]


@pytest.mark.parametrize("engine", ["postgres"])
def test_callers_who_share_a_twin_hold_up_neither_each_other_nor_other_jobs(queue, connect):
    twin, other = queue.enqueue("x", unique_key="k"), queue.enqueue("other")
    for connection in [connect(), connect()]:
        assert queue.enqueue("x", unique_key="k", tx=connection) == twin
    assert ids(queue.claim_batch(2)) == [other]
