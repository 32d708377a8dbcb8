"""Option resolution, stamps and ids."""

from datetime import UTC, datetime

import pytest

from alkstore import CodecError, InvalidArgument
from tests.support.jobs import ids, payloads, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)

DEFAULTS = {
    "visibility_timeout_s": 300,
    "max_attempts": 3,
    "backoff_base_s": 5,
    "dead_letter_retention_s": None,
    "done_retention_s": 0,
}
CHOSEN = {
    "visibility_timeout_s": 1.5,
    "max_attempts": 7,
    "backoff_base_s": 0.25,
    "dead_letter_retention_s": 90,
    "done_retention_s": 40 * 86400,
}


def stamps(job):
    return {name: getattr(job, name) for name in DEFAULTS}


def test_a_new_job_is_pending_and_ready_with_the_default_stamps(queue, clock):
    job_id = queue.enqueue({"order": 42})
    job = queue.get_job(job_id)

    assert type(job_id) is int
    assert (job.id, job.queue, job.payload, job.state) == (job_id, "emails", {"order": 42}, "pending")
    assert (job.attempts, job.priority) == (0, 0)
    assert job.created_at == job.run_at == clock.now()
    assert stamps(job) == DEFAULTS
    unset = ["scheduled_for", "expires_at", "claimed_at", "claim_expires_at", "worker_id", "last_error"]
    unset += ["died_at", "finished_at", "result", "unique_key", "concurrency_key"]
    assert [name for name in unset if getattr(job, name) is not None] == []


def test_queue_options_are_stamped_however_a_job_is_enqueued(store, queue, connect):
    producer = store.queue("emails", **CHOSEN)
    producer.enqueue(1)
    producer.enqueue_many([2])
    with store.transaction() as tx:
        producer.enqueue(3, tx=tx)
        producer.enqueue_many([4], tx=tx)
    connection = connect()
    producer.enqueue(5, tx=connection)
    producer.enqueue_many([6], tx=connection)
    connection.commit()

    assert [stamps(job) for job in queue.jobs()] == [CHOSEN] * 6


def test_claims_and_retries_use_the_jobs_stamps_and_not_the_claimers_options(store, clock):
    producer = store.queue("emails", visibility_timeout_s=10, max_attempts=2, backoff_base_s=100)
    consumer = store.queue("emails", visibility_timeout_s=999, max_attempts=1, done_retention_s=999)
    job_id = producer.enqueue("x")

    claim = consumer.claim()
    assert claim.job.claim_expires_at == clock.now() + seconds(10)
    assert claim.retry("again")
    assert seconds(50) <= consumer.get_job(job_id).run_at - clock.now() < seconds(100)
    clock.advance(100)
    assert consumer.claim().ack()
    assert consumer.get_job(job_id) is None


def test_an_enqueue_option_beats_the_queues_unless_it_is_none(store):
    queue = store.queue("emails", max_attempts=5)
    queue.enqueue("x", max_attempts=1)
    queue.enqueue("x", max_attempts=None, priority=None, delay=None, run_at=None, expires=None)
    assert [(job.max_attempts, job.priority) for job in queue.jobs()] == [(1, 0), (5, 0)]


def test_delay_beats_run_at_which_beats_now_and_expiry_counts_from_now(queue, clock):
    now = clock.now()
    later = now + seconds(500)
    for options, run_at, expires_at in [
        ({"delay": 5, "run_at": later}, now + seconds(5), None),
        ({"delay": 0, "run_at": later}, now, None),
        ({"run_at": later, "expires": 7}, later, now + seconds(7)),
        ({"delay": 5, "expires": 0}, now + seconds(5), now),
        ({"delay": -5, "expires": -7}, now - seconds(5), now - seconds(7)),
    ]:
        for job_id in [queue.enqueue("x", **options), *queue.enqueue_many(["x", "y"], **options)]:
            job = queue.get_job(job_id)
            assert (job.created_at, job.run_at, job.expires_at) == (now, run_at, expires_at), options


def test_enqueue_many_returns_the_ids_in_order(queue):
    job_ids = queue.enqueue_many(range(5000), priority=4)
    jobs = queue.jobs(limit=10_000)
    assert ids(jobs) == job_ids
    assert [(job.payload, job.priority) for job in jobs] == [(number, 4) for number in range(5000)]


def test_enqueue_many_takes_any_iterable_even_an_empty_one(queue):
    assert queue.enqueue_many([]) == []
    assert len(queue.enqueue_many(number for number in [1, 2])) == 2
    assert payloads(queue) == [1, 2]


def test_enqueue_many_does_not_split_a_single_payload(queue):
    with pytest.raises(InvalidArgument):
        queue.enqueue_many("text")
    assert payloads(queue) == []


def test_enqueue_many_is_all_or_nothing(queue):
    with pytest.raises(CodecError):
        queue.enqueue_many([*range(3000), object()])
    assert payloads(queue) == []


def test_ids_are_unique_across_queues(store):
    job_ids = [store.queue(name).enqueue("x") for name in "abab"]
    assert len(set(job_ids)) == 4


def test_an_id_is_never_given_out_again(open_store):
    seen = []
    for _ in range(3):
        with open_store() as store:
            queue = store.queue("emails")
            seen += [queue.enqueue("x"), *queue.enqueue_many(["y", "z"])]
            assert queue.purge("pending") == 3
    assert len(set(seen)) == 9


def test_ids_have_sixty_four_bits(queue):
    assert queue.get_job(2**63 - 1) is None
    assert queue.cancel(2**63 - 1) is False
    assert queue.requeue(2**63 - 1) is False
    assert queue.jobs(after=2**63 - 1) == []


def test_without_a_test_clock_the_time_is_real_and_not_the_transactions_start(live_store):
    queue = live_store.queue("emails")
    with live_store.transaction() as tx:
        first, second = (queue.get_job(queue.enqueue("x", tx=tx), tx=tx) for _ in range(2))
    assert first.created_at < second.created_at
    assert abs(first.created_at - datetime.now(UTC)) < seconds(3600)
    assert first.run_at == first.created_at
