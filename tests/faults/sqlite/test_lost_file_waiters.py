"""Every kind of waiter, when another process replaces or deletes the database file."""

import threading

import pytest

import alkstore
from tests.faults.sqlite.test_lost_file import REASON, delete, replace
from tests.support.waiting import start_waiting


def cause(parent, mishap, path):
    mishap(path)


@pytest.mark.parametrize("mishap", [delete, replace])
def test_every_kind_of_waiter_is_closed_with_the_reason(live_store, database, children, mishap, capfd):
    def wait_for_the_lock():
        with live_store.lock("leader"):
            pass

    queue = live_store.queue("jobs")
    job_id = queue.enqueue("later", delay=3600)
    live_store.schedule("rare", "@every 1d", "reports")
    held = live_store.try_lock("leader", 3600)
    received, iterated, unread = (live_store.listen("news") for _ in range(3))
    waiters = {
        "claim": start_waiting(queue.claim, timeout=None),
        "result": start_waiting(queue.wait_result, job_id),
        "subscriber": start_waiting(lambda: list(live_store.stream("events").subscribe())),
        "recv": start_waiting(received.recv),
        "listener": start_waiting(lambda: list(iterated)),
        "lock": start_waiting(wait_for_the_lock),
        "outbox": start_waiting(live_store.outbox("mail").run, print, stop=threading.Event()),
        "scheduler": start_waiting(live_store.run_schedules),
    }

    children.run(cause, mishap, database.path)

    for waiter in waiters.values():
        with pytest.raises(alkstore.Closed, match=REASON):
            waiter.result()
    for call in (unread.recv, held.release, live_store.tick, lambda: live_store.listen("news")):
        with pytest.raises(alkstore.Closed, match=REASON):
            call()
    live_store.close()
    assert capfd.readouterr().err == ""
