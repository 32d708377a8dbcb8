"""A call that waits goes on waiting when the server's own time limit cancels one of its looks."""

import pytest

import alkstore
from tests.support.databases import with_settings
from tests.support.waiting import PATIENCE_S, in_background, wait_until


@pytest.fixture(params=["statement_timeout", "transaction_timeout"])
def limited_store(request, open_store, database):
    if not database.execute("SELECT 1 FROM pg_settings WHERE name = %s", [request.param]):
        pytest.skip(f"this Postgres has no {request.param}")
    open_store().close()  # the migration runs without the limit
    return open_store(with_settings(database.url, **{request.param: 300}))


def claim(store):
    store.queue("emails").enqueue("found")
    return "jobs", lambda: store.queue("emails").claim(timeout=PATIENCE_S).payload


def wait_result(store):
    queue = store.queue("emails", done_retention_s=60)
    job_id = queue.enqueue("work")
    queue.claim().ack("found")
    return "jobs", lambda: queue.wait_result(job_id, timeout=PATIENCE_S)


def subscribe(store):
    store.stream("orders").publish("found")
    return "events", lambda: next(iter(store.stream("orders").subscribe("billing"))).payload


def lock(store):
    def take():
        with store.lock("reindex", timeout=PATIENCE_S):
            return "found"

    return "locks", take


def lock_table(database, table):
    blocker = database.connect()
    blocker.execute(f"LOCK TABLE {database.table(table)}")
    return blocker


@pytest.mark.parametrize("prepare", [claim, wait_result, subscribe, lock])
def test_a_waiting_call_outlasts_the_limit(limited_store, database, caplog, prepare):
    table, call = prepare(limited_store)
    blocker = lock_table(database, table)
    waiting = in_background(call)
    wait_until(lambda: waiting.done() or "waiting for the database" in caplog.text)
    blocker.rollback()
    assert waiting.result() == "found"


def test_a_call_that_does_not_wait_is_busy_and_writes_nothing(limited_store, database):
    queue, blocker = limited_store.queue("emails"), lock_table(database, "jobs")
    with pytest.raises(alkstore.Busy, match="_timeout"):
        queue.enqueue("refused")
    blocker.rollback()
    assert queue.claim() is None
