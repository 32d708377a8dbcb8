"""Waiters wake on the commit itself. Their safety poll would hide a missed wake, so it is turned off here."""

import time

import pytest

import alkstore
from alkstore_app.runtime import procedures
from alkstore_domain.polling import PollBackoff
from tests.support.waiting import in_background, start_waiting


@pytest.fixture(autouse=True)
def no_safety_poll(monkeypatch):
    next_sleep = PollBackoff.next
    monkeypatch.setattr(
        PollBackoff,
        "next",
        lambda backoff, due_in_s: (3600, backoff) if due_in_s is None else next_sleep(backoff, due_in_s),
    )


def enqueue_on_request(parent, address, database, route):
    with address.open() as store:
        queue = store.queue("jobs")
        parent.send()
        parent.receive()
        if route == "alone":
            return queue.enqueue("work")
        if route == "store transaction":
            with store.transaction() as tx:
                return queue.enqueue("work", tx=tx)
        connection = database.connect()
        job_id = queue.enqueue("work", tx=connection)
        connection.commit()
        return job_id


def work_on_request(parent, address):
    with address.open() as store:
        claim = store.queue("jobs").claim()
        parent.send()
        parent.receive()
        assert claim.ack("finished")


@pytest.mark.parametrize("route", ["alone", "store transaction", "own connection"])
def test_a_claimer_wakes_when_another_process_commits(live_store, sync_address, database, children, route):
    producer = children.start(enqueue_on_request, sync_address, database, route)
    producer.receive()
    waiter = start_waiting(live_store.queue("jobs").claim, timeout=None)

    producer.send()

    assert waiter.result().id == producer.result()


def test_a_result_wakes_its_waiter_in_another_process(live_store, address, children):
    queue = live_store.queue("jobs", done_retention_s=60)
    job_id = queue.enqueue("work")
    worker = children.start(work_on_request, address)
    worker.receive()
    waiter = start_waiting(queue.wait_result, job_id)

    worker.send()

    assert waiter.result() == "finished"
    worker.result()


@pytest.mark.parametrize("route", ["alone", "batch", "mixed batch", "own connection"])
def test_an_ack_that_deletes_the_job_wakes_its_waiter(live_store, sync_address, database, route):
    with sync_address.open() as worker:
        queue = worker.queue("jobs")
        job_id, *_ = queue.enqueue_many(range(3))
        together, apart = queue.claim_batch(2), queue.claim_batch(1)
        waiter = start_waiting(live_store.queue("jobs").wait_result, job_id)
        time.sleep(0.2)  # A listener that has only just started wakes everyone, which would hide a miss.

        if route == "alone":
            assert together[0].ack()
        elif route == "own connection":
            connection = database.connect()
            assert together[0].ack(tx=connection)
            connection.commit()
        else:
            assert queue.ack_batch(together if route == "batch" else together + apart) >= 2

        with pytest.raises(alkstore.JobNotFound):
            waiter.result()


@pytest.mark.parametrize("step", ["Subscribe", "Sleep"])
def test_a_commit_between_a_poll_and_the_sleep_is_not_missed(live_store, sync_address, monkeypatch, step):
    queue = live_store.queue("jobs")
    # A listener that has only just started wakes everyone, which would hide a miss as well.
    assert queue.claim(timeout=0.1) is None
    take_step = getattr(procedures, step)
    job_ids = []

    def commit_first(*args):
        if not job_ids:
            job_ids.append(producer.queue("jobs").enqueue("work"))
            time.sleep(0.05)  # Lets the wake-up come and go while the waiter is not asleep.
        return take_step(*args)

    with sync_address.open() as producer:
        monkeypatch.setattr(procedures, step, commit_first)
        claim = in_background(queue.claim, timeout=None).result()

    assert [claim.id] == job_ids
