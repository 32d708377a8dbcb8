"""Ack, retry, fail, release and heartbeat."""

import pytest

from alkstore import DatabaseError
from tests.support.jobs import every_call, ids, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)

ERROR_LIMIT = 16 * 1024


@pytest.fixture
def claim(queue):
    queue.enqueue("x")
    return queue.claim()


def test_ack_deletes_the_job_by_default(queue, claim):
    assert claim.ack("unkept") is True
    assert queue.get_job(claim.id) is None


def test_ack_keeps_the_job_and_its_result_when_it_has_a_retention(store, clock):
    queue = store.queue("emails", done_retention_s=3600)
    job_id = queue.enqueue("x")
    claim = queue.claim()
    clock.advance(5)
    assert claim.ack({"sent": True}) is True

    job = queue.get_job(job_id)
    assert (job.state, job.result, job.attempts) == ("done", {"sent": True}, 1)
    assert (job.finished_at, job.died_at) == (clock.now(), None)
    clock.advance(600)
    assert queue.claim() is None


def test_ack_batch_counts_the_claims_still_held_and_honours_each_retention(store, queue):
    kept = store.queue("emails", done_retention_s=60).enqueue("kept")
    queue.enqueue_many(["deleted", "released", "cancelled"])
    claims = queue.claim_batch(4)
    claims[2].release()
    queue.cancel(claims[3].id)

    assert queue.ack_batch([*claims, *claims]) == 2
    assert queue.ack_batch(claims) == 0
    assert queue.ack_batch([]) == 0
    assert [(job.id, job.state) for job in queue.jobs()] == [(kept, "done"), (claims[2].id, "pending")]


def test_retry_with_a_delay_makes_the_job_pending_then(queue, claim, clock):
    clock.advance(3)
    assert claim.retry("refused", delay=20) is True

    job = queue.get_job(claim.id)
    assert (job.state, job.attempts, job.last_error) == ("pending", 1, "refused")
    assert (job.run_at, job.claim_expires_at) == (clock.now() + seconds(20), None)
    assert queue.claim() is None
    clock.advance(20)
    assert queue.claim().attempts == 2


def test_retry_backs_off_with_equal_jitter_up_to_an_hour(store, clock):
    queue = store.queue("emails", max_attempts=100)
    job_id = queue.enqueue("x")
    for ceiling in [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]:
        assert queue.claim().retry("again")
        delay = queue.get_job(job_id).run_at - clock.now()
        assert seconds(ceiling / 2) <= delay < seconds(ceiling)
        clock.advance(delay)


def test_jobs_that_fail_together_do_not_retry_together(queue):
    queue.enqueue_many(range(10))
    for claim in queue.claim_batch(10):
        claim.retry("outage")
    assert len({job.run_at for job in queue.jobs()}) > 5


def test_a_zero_base_or_a_zero_delay_retries_at_once(store):
    for base, delay in [(0, None), (100, 0), (100, -1)]:
        queue = store.queue("emails", backoff_base_s=base)
        job_id = queue.enqueue("x")
        assert queue.claim().retry("again", delay=delay)
        assert queue.claim().id == job_id


def test_retry_kills_the_job_when_its_attempts_are_used_up(queue, clock):
    job_id = queue.enqueue("x")
    for attempt in [1, 2, 3]:
        assert queue.claim().retry(f"error {attempt}", delay=0) is True

    job = queue.get_job(job_id)
    assert (job.state, job.attempts, job.last_error, job.died_at) == ("dead", 3, "error 3", clock.now())
    assert queue.claim() is None


def test_the_last_error_is_kept_between_retries(queue, claim):
    claim.retry("refused", delay=0)
    second = queue.claim()
    assert second.job.last_error == "refused"
    second.release()
    assert queue.get_job(claim.id).last_error == "refused"


def test_fail_kills_the_job_with_attempts_to_spare(queue, claim, clock):
    clock.advance(3)
    assert claim.fail("no such address") is True
    job = queue.get_job(claim.id)
    assert (job.state, job.attempts, job.payload) == ("dead", 1, "x")
    assert (job.last_error, job.died_at) == ("no such address", clock.now())


def test_release_gives_the_attempt_back_even_the_last(queue):
    job_id = queue.enqueue("x", max_attempts=1)
    for _ in range(3):
        claim = queue.claim()
        assert claim.attempts == 1
        assert claim.release() is True
    job = queue.get_job(job_id)
    assert (job.state, job.attempts, job.last_error) == ("pending", 0, None)


def test_release_with_a_delay(queue, claim, clock):
    assert claim.release(delay=30)
    assert queue.get_job(claim.id).run_at == clock.now() + seconds(30)
    assert queue.claim() is None
    clock.advance(30)
    assert queue.claim().id == claim.id


def test_heartbeat_sets_the_deadline_from_now(queue, claim, clock):
    for extend, lease in [(1000, 1000), (None, 300), (seconds(150), 150)]:
        clock.advance(100)
        assert claim.heartbeat(extend) is True
        assert queue.get_job(claim.id).claim_expires_at == clock.now() + seconds(lease)
    clock.advance(149)
    assert queue.claim() is None
    clock.advance(1)
    assert queue.claim().id == claim.id


def test_a_settled_claim_can_do_nothing_more(store):
    queue = store.queue("emails", done_retention_s=60)
    queue.enqueue_many(range(4))
    claims = acked, retried, failed, released = queue.claim_batch(4)
    assert all([acked.ack(1), retried.retry("e"), failed.fail("e"), released.release()])
    before = queue.jobs()

    assert [every_call(claim) for claim in claims] == [[False] * 5] * 4
    assert queue.jobs() == before


def test_any_error_text_can_be_recorded(queue):
    class UnprintableError(Exception):
        def __str__(self):
            raise RuntimeError

        __repr__ = __str__

    def recorded(error):
        queue.enqueue_many(["a", "b"])
        retried, failed = claims = queue.claim_batch(2)
        assert retried.retry(error, delay=60)
        assert failed.fail(error)
        [text] = {queue.get_job(job_id).last_error for job_id in ids(claims)}
        assert len(text.encode()) <= ERROR_LIMIT
        return text

    for text in ["", "123", "é🐘 'quoted' %s\n\tline", "x" * ERROR_LIMIT]:
        assert recorded(text) == text
    for text in ["before\0after", "before\ud800after"]:
        assert recorded(text).startswith("before")
        assert recorded(text).endswith("after")
    for text in ["x" * 100_000, "x" + "🐘" * 100_000, "\0" * 100_000]:
        assert len(recorded(text).encode()) > ERROR_LIMIT - 100
    assert "no such address" in recorded(ValueError("no such address"))
    assert "UnprintableError" in recorded(UnprintableError())


def test_when_marking_a_job_dead_fails_the_error_surfaces_and_the_job_remains(queue, claim, database):
    jobs = database.table("jobs")
    if database.engine == "sqlite":
        database.execute(f"CREATE TRIGGER refuse BEFORE UPDATE ON {jobs} BEGIN SELECT RAISE(ABORT, 'no'); END")
    else:
        database.execute(f"ALTER TABLE {jobs} ADD CONSTRAINT refuse CHECK (false) NOT VALID")

    with pytest.raises(DatabaseError):
        claim.fail("broken")
    assert queue.get_job(claim.id).state == "processing"

    database.execute(
        "DROP TRIGGER refuse" if database.engine == "sqlite" else f"ALTER TABLE {jobs} DROP CONSTRAINT refuse"
    )
    assert claim.fail("broken")
