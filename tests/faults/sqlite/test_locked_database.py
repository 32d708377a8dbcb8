"""Another connection holds the write lock for longer than `busy_timeout_s`."""

import threading
from contextlib import contextmanager

import pytest

import alkstore
from tests.support.waiting import PATIENCE_S, in_background, start_waiting, wait_until

BUSY_TIMEOUT_S = 0.05


@contextmanager
def write_lock(database):
    connection = database.connect()
    connection.execute("BEGIN IMMEDIATE")
    yield
    connection.rollback()


def outlast_several_timeouts(store):
    for _ in range(5):
        with pytest.raises(alkstore.Busy):
            store.queue("probe").enqueue("refused")


def test_the_outbox_and_the_scheduler_wait_and_resume(open_store, database, clock, caplog):
    store = open_store(clock=clock, busy_timeout_s=BUSY_TIMEOUT_S)
    outbox, stop, delivered = store.outbox("mail"), threading.Event(), []
    outbox.enqueue("letter", delay=60)
    store.schedule("minutely", "@every 1m", "reports")
    loops = [
        start_waiting(outbox.run, lambda claim: delivered.append(claim.payload), stop=stop),
        start_waiting(store.run_schedules, stop=stop),
    ]

    with write_lock(database):
        clock.advance(60)
        outlast_several_timeouts(store)
        wait_until(lambda: caplog.records)

    wait_until(lambda: store.queue("reports").jobs() and not outbox.queue.jobs())
    stop.set()
    assert [loop.result() for loop in loops] == [None, None]
    assert delivered == ["letter"]
    assert len(store.queue("reports").jobs()) == 1


def test_a_delivery_that_ends_while_the_database_is_locked_is_acked_afterwards(open_store, database, clock):
    store = open_store(clock=clock, busy_timeout_s=BUSY_TIMEOUT_S)
    outbox = store.outbox("mail", done_retention_s=60)
    started, locked, stop = threading.Event(), threading.Event(), threading.Event()

    def deliver(claim):
        started.set()
        locked.wait(PATIENCE_S)

    job_id = outbox.enqueue("letter")
    loop = in_background(outbox.run, deliver, stop=stop)
    assert started.wait(PATIENCE_S)

    with write_lock(database):
        locked.set()
        outlast_several_timeouts(store)

    wait_until(lambda: loop.done() or outbox.queue.get_job(job_id).state == "done")
    stop.set()
    loop.result()
    job = outbox.queue.get_job(job_id)
    assert (job.state, job.attempts) == ("done", 1)
