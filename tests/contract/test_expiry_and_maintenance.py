"""Jobs that expire, and what `maintain()` tidies."""

import pytest

from tests.support.jobs import TICK, ids, payloads, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)


def test_from_its_expiry_on_a_job_goes_dead_instead_of_being_claimed(queue, clock):
    expired = queue.enqueue("x", expires=10, priority=1)
    just_in_time = queue.enqueue("y", expires=seconds(10) + TICK)
    clock.advance(10)

    assert queue.claim().id == just_in_time
    job = queue.get_job(expired)
    assert (job.state, job.last_error, job.attempts, job.died_at) == ("dead", "expired", 0, clock.now())


def test_a_job_may_expire_before_it_is_due_or_even_before_it_is_enqueued(queue, clock):
    queue.enqueue("x", expires=-1)
    queue.enqueue("y", delay=60, expires=10)
    clock.advance(10)
    assert queue.claim() is None
    assert [(job.state, job.last_error) for job in queue.jobs()] == [("dead", "expired")] * 2


def test_a_backlog_of_expired_jobs_hides_no_live_one(queue, clock):
    queue.enqueue_many(range(2500), expires=1)
    live = queue.enqueue("x")
    clock.advance(1)
    assert ids(queue.claim_batch(5)) == [live]


def test_expiry_does_not_interrupt_a_running_attempt(store, queue, clock):
    queue.enqueue("x", expires=10)
    claim = queue.claim()
    clock.advance(20)
    store.maintain()
    assert queue.claim() is None
    assert claim.heartbeat()
    assert claim.ack()


def test_an_attempt_that_outlived_the_expiry_is_the_last(store, queue, clock):
    queue.enqueue_many(["retried", "released", "lapsed"], expires=10)
    retried, released, _ = queue.claim_batch(3)
    clock.advance(300)
    assert retried.retry("again", delay=0)
    assert released.release()

    assert queue.claim() is None
    store.maintain()
    assert [(job.state, job.last_error) for job in queue.jobs()] == [("dead", "expired")] * 3


def test_maintain_expires_jobs_and_takes_back_claims_in_every_queue(store, clock):
    queues = [store.queue(name, visibility_timeout_s=10) for name in "ab"]
    for queue in queues:
        queue.enqueue("lapses")
        queue.claim()
        queue.enqueue("expires", expires=10)
        queue.enqueue("waits")

    clock.advance(seconds(10) - TICK)
    store.maintain()
    assert [[job.state for job in queue.jobs()] for queue in queues] == [["processing", "pending", "pending"]] * 2
    clock.advance(TICK)
    store.maintain()
    assert [[job.state for job in queue.jobs()] for queue in queues] == [["pending", "dead", "pending"]] * 2


def test_retention_counts_from_the_end_of_each_job(store, queue, clock):
    store.queue("emails", done_retention_s=100).enqueue("done")
    store.queue("emails", dead_letter_retention_s=200).enqueue("dead")
    queue.enqueue("dead and kept")
    done, dead, kept = queue.claim_batch(3)
    clock.advance(50)
    assert all([done.ack(), dead.fail("e"), kept.fail("e")])

    for wait, remaining in [
        (99, ["done", "dead", "dead and kept"]),
        (2, ["dead", "dead and kept"]),
        (98, ["dead", "dead and kept"]),
        (2, ["dead and kept"]),
        (seconds(86400 * 3650), ["dead and kept"]),
    ]:
        clock.advance(wait)
        store.maintain()
        assert payloads(queue) == remaining


def test_retention_applies_however_a_job_died_and_ends_with_a_requeue(store, clock):
    queue = store.queue("emails", dead_letter_retention_s=60, max_attempts=1, visibility_timeout_s=1)
    queue.enqueue_many(["exhausted", "requeued", "lapsed"])
    exhausted, requeued, _ = queue.claim_batch(3)
    assert all([exhausted.retry("e"), requeued.fail("e"), queue.requeue(requeued.id)])
    queue.enqueue("expired", expires=1)
    for wait in [1, 61]:
        clock.advance(wait)
        store.maintain()
    assert payloads(queue) == ["requeued"]


def test_one_maintain_clears_a_backlog_of_many_batches(store, clock):
    queue = store.queue("emails", dead_letter_retention_s=60, max_attempts=1, visibility_timeout_s=1)
    queue.enqueue_many(range(2200), expires=1)
    assert len(queue.claim_batch(1100)) == 1100
    clock.advance(1)
    store.maintain()
    assert queue.stats().dead == 2200
    clock.advance(61)
    store.maintain()
    assert queue.jobs() == []
