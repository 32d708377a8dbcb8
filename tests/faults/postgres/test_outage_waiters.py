"""Listeners, subscribers, locks, the outbox and the scheduler, when the server drops them."""

import threading

import pytest

import alkstore
from tests.faults.postgres.test_outages import backends, terminate
from tests.support.waiting import PATIENCE_S, in_background, start_waiting, wait_until


def summary(wake):
    return wake.channel, wake.payload, wake.missed


def test_1000_listeners_share_one_connection(live_store, database):
    listeners = [live_store.listen(f"channel {number % 10}") for number in range(1000)]

    wait_until(lambda: len(backends(database, "alkstore-listener")) == 1)
    assert len(backends(database, "alkstore")) <= 1
    live_store.notify("channel 9", "hello")
    assert listeners[-1].recv(timeout=PATIENCE_S).payload == "hello"


def test_a_listener_whose_backend_is_killed_gets_missed_and_goes_on(live_store, database):
    with live_store.listen("news", "weather") as listener:
        terminate(database, "alkstore-listener")

        wakes = [listener.recv(timeout=PATIENCE_S) for _ in range(2)]
        assert sorted(map(summary, wakes)) == [("news", None, True), ("weather", None, True)]
        # Once only: by the time it is told to re-read its state, the listener must be live again.
        live_store.notify("news", "after")
        assert summary(listener.recv(timeout=PATIENCE_S)) == ("news", "after", False)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_closes_no_kind_of_waiter(open_store, cluster, clock, mode):
    def take_the_lock():
        with store.lock("leader") as lock:
            return lock.fence

    # A short timeout, so that the outage is longer than any one call waits.
    store = open_store(clock=clock, busy_timeout_s=0.3)
    outbox, stop, delivered = store.outbox("mail"), threading.Event(), []
    store.schedule("minutely", "@every 1m", "reports")
    held = store.try_lock("leader", 3600)
    listener = store.listen("news")
    wake = start_waiting(listener.recv)
    event = start_waiting(next, iter(store.stream("events").subscribe()))
    claim = start_waiting(store.queue("reports").claim, timeout=None)
    fence = start_waiting(take_the_lock)
    loops = [
        start_waiting(outbox.run, lambda claim: delivered.append(claim.payload), stop=stop),
        start_waiting(store.run_schedules, stop=stop),
    ]

    cluster.stop(mode)
    clock.advance(60)
    for _ in range(2):
        with pytest.raises(alkstore.DatabaseError):
            store.notify("news", "refused")
    cluster.start()

    other = open_store(clock=clock)
    assert summary(wake.result()) == ("news", None, True)
    other.notify("news", "after")
    assert summary(listener.recv(timeout=PATIENCE_S)) == ("news", "after", False)
    assert other.stream("events").publish("after") == event.result().offset == 1
    assert claim.result().job.scheduled_for == clock.now()
    assert held.release()
    assert fence.result() > held.fence
    other.outbox("mail").enqueue("letter")
    assert wait_until(lambda: delivered) == ["letter"]
    stop.set()
    assert [loop.result() for loop in loops] == [None, None]


def test_a_delivery_that_ends_during_an_outage_is_acked_afterwards(open_store, cluster, clock):
    store = open_store(clock=clock, busy_timeout_s=0.3)
    outbox = store.outbox("mail", done_retention_s=60)
    down, stop = threading.Event(), threading.Event()

    def deliver(claim):
        cluster.stop()
        down.set()

    job_id = outbox.enqueue("letter")
    loop = in_background(outbox.run, deliver, stop=stop)
    assert down.wait(PATIENCE_S)
    for _ in range(2):
        with pytest.raises(alkstore.DatabaseError):
            store.notify("news", "refused")
    cluster.start()

    queue = open_store(clock=clock).outbox("mail").queue
    wait_until(lambda: loop.done() or queue.get_job(job_id).state == "done")
    stop.set()
    loop.result()
    job = queue.get_job(job_id)
    assert (job.state, job.attempts) == ("done", 1)


def test_renewal_goes_on_after_a_restart(open_store, cluster):
    store = open_store()

    with store.lock("leader", ttl=1) as lock:
        cluster.restart()
        # An expired lock is still held until another takes it, so an observer must not try too early.
        assert lock.renew(1)
        with pytest.raises(alkstore.Timeout), open_store().lock("leader", timeout=2):
            pass

    assert not lock.lost
