"""A read transaction left open would stop the WAL from ever being reused."""

from pathlib import Path

from tests.support.waiting import start_waiting

MAX_WAL_BYTES = 12_000_000


def test_the_wal_stays_bounded_beside_a_parked_iterator_and_a_waiter(open_store, database):
    idle = open_store()
    idle.queue("parked").enqueue_many(range(3))
    parked = iter(idle.queue("parked").claims())
    assert next(parked).payload == 0
    assert idle.queue("parked").jobs(limit=1)
    waiter = start_waiting(idle.queue("quiet").claim, timeout=None)
    busy = open_store(synchronous="normal")
    queue = busy.queue("busy")

    for _ in range(100):
        queue.enqueue_many(["x" * 500] * 500)
        assert queue.ack_batch(queue.claim_batch(500)) == 500

    # The payloads alone are twice the limit, and each is written more than once.
    assert Path(f"{database.path}-wal").stat().st_size < MAX_WAL_BYTES
    assert next(parked).payload == 1
    job_id = busy.queue("quiet").enqueue("work")
    assert waiter.result().id == job_id
