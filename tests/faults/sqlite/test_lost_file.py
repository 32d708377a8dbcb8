"""The database file is deleted or replaced under an open store."""

import logging
import sqlite3
from contextlib import closing

import pytest

import alkstore
from tests.support.waiting import start_waiting, wait_until

REASON = "deleted|replaced"


def delete(path):
    path.unlink()


def replace(path):
    other = path.with_name("restored.db")
    with closing(sqlite3.connect(other)) as connection:
        connection.execute("CREATE TABLE restored (id INTEGER)")
    other.replace(path)


@pytest.mark.parametrize("mishap", [delete, replace])
def test_every_waiter_and_later_call_gets_the_reason(live_store, database, mishap, caplog, capfd):
    queue = live_store.queue("jobs")
    job_id = queue.enqueue("later", delay=3600)
    waiters = [
        start_waiting(queue.claim, timeout=None),
        start_waiting(lambda: list(queue.claims())),
        start_waiting(queue.wait_result, job_id),
    ]

    mishap(database.path)

    for waiter in waiters:
        with pytest.raises(alkstore.Closed, match=REASON):
            waiter.result()
    for call in (queue.stats, queue.claim, lambda: queue.enqueue("lost")):
        with pytest.raises(alkstore.Closed, match=REASON):
            call()
    live_store.close()
    [record] = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert record.name == "alkstore"
    assert database.path.name in record.getMessage()
    assert not record.exc_info
    assert capfd.readouterr().err == ""
    assert database.path.exists() == (mishap is replace)


def test_a_store_with_no_waiter_stops_accepting_jobs_too(live_store, database):
    queue = live_store.queue("jobs")
    queue.enqueue("work")

    database.path.unlink()

    with pytest.raises(alkstore.Closed, match=REASON):
        wait_until(lambda: not queue.enqueue("lost"), interval=0.05)
