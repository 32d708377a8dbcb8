"""Putting a Postgres store under an old snapshot."""

import psycopg


def hold_snapshot(database):
    """Returns the connection that holds it. SQLite's queues are not slowed by one, so there it only reads."""
    reader = database.connect()
    if database.engine == "postgres":
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    reader.execute("SELECT 1")
    return reader


def pass_jobs(queue, count, **options):
    queue.enqueue_many(["passed"] * count, **options)
    while count:
        count -= queue.ack_batch(queue.claim_batch(min(count, 1000)))


def notice_snapshot(store, clock):
    """A store needs two checks, a second and ten claims apart, to tell that a snapshot is old."""
    queue = store.queue("warm-up")
    for _ in range(3):
        clock.advance(1)
        queue.enqueue_many(range(11))
        for _ in range(11):
            assert queue.claim().ack()
