"""Debounce keys: a burst of enqueues makes one job, which has the last payload."""

import pytest

from tests.support.jobs import TICK, claimed, payloads, run, seconds
from tests.support.waiting import in_background

pytestmark = pytest.mark.contract(version="1.1.0", adr=31)

on_postgres = pytest.mark.parametrize("engine", ["postgres"])


def test_a_job_that_has_not_started_takes_the_new_payload_meta_and_delay(queue, clock):
    first = queue.enqueue("draft", debounce_key="k", delay=10, meta={"edit": 1, "old": True}, priority=3)
    clock.advance(9)
    assert claimed(queue) == []
    assert queue.enqueue("final", debounce_key="k", delay=10, meta={"edit": 2}, priority=7) == first
    clock.advance(seconds(10) - TICK)
    assert (claimed(queue), queue.stats().scheduled) == ([], 1)
    clock.advance(TICK)
    (claim,) = queue.claim_batch(10)
    assert (claim.id, claim.payload, claim.job.meta, claim.job.priority) == (first, "final", {"edit": 2}, 3)
    assert (claim.job.debounce_key, claim.job.order_key) == ("k", None)


def test_a_due_job_is_put_off_and_a_shorter_delay_brings_it_forward(queue, clock):
    first = queue.enqueue(1, debounce_key="k", delay=1)
    clock.advance(5)
    assert queue.enqueue(2, debounce_key="k", delay=60) == first
    assert claimed(queue) == []
    assert queue.enqueue(3, debounce_key="k") == first
    assert claimed(queue) == [3]


def test_max_delay_counts_from_the_first_enqueue(queue, clock):
    began, due = clock.now(), []
    for edit in range(4):
        job_id = queue.enqueue(edit, debounce_key="k", delay=10, max_delay=25)
        due.append((queue.jobs()[0].run_at - began).total_seconds())
        clock.advance(8)
    assert due == [10, 18, 25, 25]
    claim = queue.claim()
    assert (claim.id, claim.payload) == (job_id, 3)
    queue.enqueue("next", debounce_key="k", delay=60, max_delay=25)
    assert queue.jobs(state="pending")[0].run_at == clock.now() + seconds(25)


def test_expiry_counts_from_the_last_enqueue(queue, clock):
    for edit in range(2):
        queue.enqueue(edit, debounce_key="k", delay=8, expires=10)
        clock.advance(8)
    assert run(queue) == [1]


def test_keys_are_separate_and_belong_to_their_queue(store, queue):
    added = [queue.enqueue(key, debounce_key=key) for key in ["a", "A"]]
    added += [queue.enqueue("ordered", order_key="a"), store.queue("other").enqueue("elsewhere", debounce_key="a")]
    assert len(set(added)) == 4
    assert claimed(queue) == ["a", "A", "ordered"]


def test_enqueue_many_keeps_its_last_payload(queue):
    first, *others = queue.enqueue_many([1, 2, 3], debounce_key="k")
    assert (others, payloads(queue)) == ([first, first], [3])


def test_a_running_job_gets_one_successor_which_does_not_run_beside_it(queue):
    queue.enqueue("first", debounce_key="k")
    running = queue.claim()
    (successor,) = {queue.enqueue(edit, debounce_key="k") for edit in ["second", "third"]}
    assert successor != running.id
    assert (payloads(queue), claimed(queue)) == (["first", "third"], [])
    assert running.ack()
    assert claimed(queue) == ["third"]


@pytest.mark.parametrize("setback", ["retry", "release", "lapse"])
def test_a_job_that_is_to_run_again_has_started_and_keeps_its_payload(store, queue, clock, setback):
    queue.enqueue("first", debounce_key="k")
    claim = queue.claim()
    if setback == "retry":
        assert claim.retry("later", delay=300)
    elif setback == "release":
        assert claim.release(delay=300)
    clock.advance(300)
    store.maintain()
    assert queue.enqueue("second", debounce_key="k") != claim.id
    assert run(queue) == ["first", "second"]


def test_a_dead_job_does_not_halt_its_key_and_is_not_requeued_beside_another(queue):
    queue.enqueue("first", debounce_key="k")
    first = queue.claim()
    queue.enqueue("second", debounce_key="k")
    assert first.fail("broken")
    second = queue.claim()
    assert (second.payload, queue.stats().halted_keys) == ("second", 0)
    assert queue.requeue(first.id)
    assert claimed(queue) == []
    assert second.ack()
    assert claimed(queue) == ["first"]


def test_a_job_that_is_cancelled_while_it_runs_still_has_no_job_beside_it(queue):
    queue.enqueue("first", debounce_key="k")
    first = queue.claim()
    assert queue.cancel(first.id)
    queue.enqueue("second", debounce_key="k")
    assert claimed(queue) == []
    assert not first.ack()
    assert claimed(queue) == ["second"]


def test_an_edit_commits_or_rolls_back_with_its_transaction(queue, connect):
    connection = connect()
    (job_id,) = {queue.enqueue(edit, debounce_key="k", tx=connection) for edit in ["draft", "kept"]}
    connection.commit()
    assert queue.enqueue("undone", debounce_key="k", delay=60, tx=connection) == job_id
    connection.rollback()
    assert run(queue) == ["kept"]


def test_concurrent_enqueues_make_one_job(queue):
    edits = [in_background(queue.enqueue, edit, debounce_key="k") for edit in range(6)]
    assert len({edit.result() for edit in edits}) == len(queue.jobs()) == 1


@on_postgres
def test_a_job_is_not_claimed_while_an_open_transaction_replaces_its_payload(queue, connect):
    connection = connect()
    queue.enqueue("old", debounce_key="k")
    queue.enqueue("new", debounce_key="k", tx=connection)
    queue.enqueue("other")
    assert in_background(claimed, queue).result() == ["other"]
    connection.commit()
    assert claimed(queue) == ["new"]


@on_postgres
def test_an_enqueue_adds_a_job_instead_of_waiting_for_an_open_transaction(queue, connect):
    connection = connect()
    first = queue.enqueue("old", debounce_key="k")
    assert queue.enqueue("open", debounce_key="k", tx=connection) == first
    assert in_background(queue.enqueue, "meanwhile", debounce_key="k").result() != first
    connection.commit()
    assert run(queue) == ["open", "meanwhile"]


@on_postgres
def test_an_open_transaction_does_not_stall_the_running_job(queue, connect):
    connection = connect()
    queue.enqueue("first", debounce_key="k")
    running = queue.claim()
    queue.enqueue("second", debounce_key="k", tx=connection)
    try:
        assert in_background(lambda: running.heartbeat() and running.ack()).result(5)
    finally:
        connection.commit()
    assert run(queue) == ["second"]
