"""Renewal needs the GIL. When a lease runs out for want of it, the log names the lease and the likely cause."""

import ctypes
from contextlib import closing

import alkstore
from tests.support.waiting import in_background, wait_until


def hold_the_gil(seconds):
    ctypes.PyDLL(None).sleep(seconds)  # unlike CDLL, this does not release it


def test_a_lock_holder_that_holds_the_gil(live_store, caplog):
    with live_store.lock("reindex", ttl=0.6):
        hold_the_gil(1)
        wait_until(lambda: "holds the GIL" in caplog.text, 5)
    assert "the lease of lock 'reindex' ran out" in caplog.text


def test_a_task_that_holds_the_gil(database, caplog):
    with closing(alkstore.App(database.url, **database.options)) as app:

        @app.task(name="crunch", visibility_timeout_s=0.6, max_attempts=1)
        def crunch():
            hold_the_gil(1)
            wait_until(lambda: "holds the GIL" in caplog.text, 5)

        handle = crunch.enqueue()
        in_background(app.run_worker, burst=True).result()
    assert f"the lease of job {handle.id} ran out" in caplog.text
