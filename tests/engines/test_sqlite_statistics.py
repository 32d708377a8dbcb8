"""An ANALYZE of nearly empty tables does not make SQLite scan them once they are full.

Older versions of SQLite scan in fewer of these cases than 3.54 does.
"""

import sqlite3

import pytest

import alkstore

ROWS = 5000
CALLS = {
    "claim_batch": lambda store: store.queue("q").claim_batch(2),
    "claim a keyed job": lambda store: store.queue("keyed").claim().ack(),
    "promote": lambda store: store.queue("later").claim(),
    "purge": lambda store: store.queue("last").purge("dead"),
    "maintain": lambda store: store.maintain(),
    "page": lambda store: store.queue("q").jobs(after=ROWS, limit=1),
    "notify": lambda store: store.notify("channel"),
    "trim": lambda store: store.stream("s").trim_to(1),
}


@pytest.fixture
def steps(monkeypatch):
    """Grows by one for each hundred steps that SQLite takes on any connection."""
    steps, connect = [], sqlite3.connect

    def counting(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    return steps


def fill(store, rows):
    store.queue("q").enqueue_many(range(rows))
    store.stream("s").publish_many(range(rows))
    with store.transaction() as tx:
        for _ in range(rows):
            store.notify("channel", tx=tx)


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize("call", CALLS)
def test_no_call_scans_a_table_that_was_analysed_when_small(steps, open_store, database, clock, call):
    store = open_store(clock=clock, synchronous="normal")
    with alkstore.open(database.url, clock=clock, synchronous="normal") as other:
        fill(other, 1)
        database.execute("ANALYZE")
        store.queue("q").stats()  # so that its reader has the statistics too
        fill(other, ROWS)
        other.maintain()  # it reads each new job once, to find those that 1.0 wrote
    store.queue("keyed").enqueue(0, concurrency_key="k")
    store.queue("later").enqueue(0, delay=1)
    store.queue("last", dead_letter_retention_s=1).enqueue(0)
    store.queue("last").claim().fail("dead")
    clock.advance(2)

    steps.clear()
    CALLS[call](store)

    assert len(steps) * 100 < ROWS


def test_an_open_store_recovers_and_the_users_statistics_stay(steps, sqlite_database):
    sqlite_database.execute("CREATE TABLE orders AS SELECT 1 AS id")
    with alkstore.open(sqlite_database.url, synchronous="normal") as store:
        fill(store, 1)
        sqlite_database.execute("ANALYZE")
        fill(store, ROWS)
        for _ in range(100):
            store.queue("q").enqueue(0)

        steps.clear()
        store.notify("channel")
        store.queue("q").claim_batch(2)

    assert len(steps) * 100 < ROWS
    assert sqlite_database.execute("SELECT stat FROM sqlite_stat1 WHERE tbl = 'orders'") == [("1",)]
