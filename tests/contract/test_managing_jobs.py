"""Looking at jobs, and cancel, requeue and purge."""

import pytest

from alkstore import InvalidArgument
from tests.support.jobs import STATES, every_call, ids, one_in_each_state, payloads

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)


@pytest.fixture
def queue(store):
    return store.queue("emails", done_retention_s=3600)


def counts(stats):
    return (stats.ready, stats.scheduled, stats.processing, stats.done, stats.dead)


def test_a_handle_neither_sees_nor_touches_another_queues_jobs(store, queue):
    job_ids = one_in_each_state(queue).values()
    before = queue.jobs()
    other = store.queue("other")

    assert other.jobs() == []
    assert {(other.get_job(i), other.cancel(i), other.requeue(i)) for i in job_ids} == {(None, False, False)}
    assert [other.purge(state) for state in STATES] == [0] * 4
    assert queue.jobs() == before


def test_jobs_are_listed_by_state(queue):
    by_state = one_in_each_state(queue)
    delayed = queue.enqueue("delayed", delay=60)
    assert ids(queue.jobs()) == ids(queue.jobs(state=None)) == sorted([*by_state.values(), delayed])
    for state, job_id in by_state.items():
        expected = [job_id, delayed] if state == "pending" else [job_id]
        assert ids(queue.jobs(state=state)) == ids(queue.jobs(state=queue.get_job(job_id).state)) == expected


def test_jobs_are_paged_by_id(queue):
    job_ids = queue.enqueue_many(range(60), delay=5) + queue.enqueue_many(range(60), priority=1)
    for state in [None, "pending"]:
        assert ids(queue.jobs(state=state)) == job_ids[:100]
        assert ids(queue.jobs(state=state, after=job_ids[99])) == job_ids[100:]
        assert ids(queue.jobs(state=state, after=job_ids[57], limit=4)) == job_ids[58:62]


def test_an_unknown_state_is_refused(queue):
    queue.enqueue("x")
    with pytest.raises(InvalidArgument):
        queue.jobs(state="ready")
    for state in ["ready", None]:
        with pytest.raises(InvalidArgument):
            queue.purge(state)
    assert payloads(queue) == ["x"]


def test_cancel_deletes_only_pending_and_processing_jobs(queue):
    by_state = one_in_each_state(queue) | {"delayed": queue.enqueue("delayed", delay=60)}
    cancelled = {state for state, job_id in by_state.items() if queue.cancel(job_id)}
    assert cancelled == {"pending", "delayed", "processing"}
    assert payloads(queue) == ["done", "dead"]
    assert queue.cancel(by_state["pending"]) is False


def test_a_job_cancelled_while_it_runs_does_not_come_back(queue, clock):
    job_id = queue.enqueue("x")
    claim = queue.claim()
    assert queue.cancel(job_id) is True
    assert every_call(claim) == [False] * 5
    clock.advance(3600)
    assert queue.claim() is None
    assert queue.get_job(job_id) is None


def test_requeue_revives_only_dead_jobs(queue):
    by_state = one_in_each_state(queue)
    assert {state for state, job_id in by_state.items() if queue.requeue(job_id)} == {"dead"}
    assert queue.requeue(by_state["dead"]) is False


def test_a_requeued_job_is_pending_now_with_no_attempts_and_no_expiry(queue, clock):
    job_id = queue.enqueue("x", expires=10, priority=3)
    queue.claim().fail("broken")
    clock.advance(100)
    assert queue.requeue(job_id) is True

    job = queue.get_job(job_id)
    assert (job.state, job.attempts, job.priority, job.run_at) == ("pending", 0, 3, clock.now())
    assert (job.expires_at, job.died_at) == (None, None)
    claim = queue.claim()
    assert (claim.id, claim.payload, claim.attempts) == (job_id, "x", 1)


@pytest.mark.parametrize("state", STATES)
def test_purge_deletes_one_state(queue, state):
    one_in_each_state(queue)
    assert queue.purge(state) == 1
    assert set(payloads(queue)) == set(STATES) - {state}


def test_purge_counts_a_large_backlog_delayed_jobs_included(queue):
    queue.enqueue_many(range(1300))
    queue.enqueue_many(range(1300), delay=60)
    assert queue.purge("pending") == 2600
    assert queue.jobs() == []


def test_an_unused_queue_has_empty_stats_and_is_not_listed(store, queue):
    stats = queue.stats()
    assert (counts(stats), stats.oldest_ready_age_s, stats.paused) == ((0, 0, 0, 0, 0), None, False)
    assert store.queues() == {}


def test_stats_count_each_state_for_each_queue(store, queue):
    one_in_each_state(queue)
    queue.enqueue_many(["a", "b"], delay=60)
    other = store.queue("other")
    other.enqueue_many(["a", "b", "c"])

    assert counts(queue.stats()) == (1, 2, 1, 1, 1)
    assert counts(other.stats()) == (3, 0, 0, 0, 0)
    assert store.queues() == {"emails": queue.stats(), "other": other.stats()}


def test_a_scheduled_job_counts_as_ready_once_due_and_ages_from_then(queue, clock):
    queue.enqueue("x", delay=10)
    assert (counts(queue.stats()), queue.stats().oldest_ready_age_s) == ((0, 1, 0, 0, 0), None)
    clock.advance(10)
    assert (counts(queue.stats()), queue.stats().oldest_ready_age_s) == ((1, 0, 0, 0, 0), 0)
    clock.advance(2.5)
    queue.enqueue("newer", priority=1)
    assert (counts(queue.stats()), queue.stats().oldest_ready_age_s) == ((2, 0, 0, 0, 0), 2.5)
