"""An old snapshot keeps every dead row and index entry, and each claim has to step over them."""

import time

import pytest

JOBS = 100_000
ROUND = 1000
BATCH = 250


def pass_jobs(queue, count):
    """The seconds that each round took."""
    durations = []
    for first in range(0, count, ROUND):
        started, numbers = time.monotonic(), list(range(first, first + ROUND))
        queue.enqueue_many(numbers)
        worked = []
        while claims := queue.claim_batch(BATCH):
            worked += [claim.payload for claim in claims]
            assert queue.ack_batch(claims) == len(claims)
        assert worked == numbers
        durations.append(time.monotonic() - started)
    return durations


def time_one_job(queue):
    durations = []
    for _ in range(21):
        job_id, started = queue.enqueue("x"), time.monotonic()
        claim = queue.claim()
        assert claim.ack()
        durations.append(time.monotonic() - started)
        assert claim.id == job_id
    return f"{sorted(durations)[10] * 1000:.1f} ms"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("api", ["sync"])
def test_100_000_jobs_pass_in_order_and_once_each_under_an_old_snapshot(live_store, database):
    queue, jobs = live_store.queue("jobs"), database.table("jobs")
    before = time_one_job(queue)
    witness = queue.enqueue("witness")
    reader = database.connect()
    reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    assert reader.execute(f"SELECT id FROM {jobs}").fetchall() == [(witness,)]
    assert queue.claim().ack()

    rounds = pass_jobs(queue, JOBS)
    during = time_one_job(queue)

    assert queue.jobs() == []
    assert reader.execute(f"SELECT id FROM {jobs}").fetchall() == [(witness,)]
    reader.rollback()
    database.connect(autocommit=True).execute(f"VACUUM {jobs}")
    first, last = (10 * ROUND / sum(part) for part in (rounds[:10], rounds[-10:]))
    print(f"in batches of {BATCH}: {first:.0f} jobs/s for the first 10,000, {last:.0f} for the last")
    print(f"one claim and ack: {before} before, {during} after {JOBS} jobs, {time_one_job(queue)} after a vacuum")
