"""The outbox: a queue, and a loop that delivers from it."""

import asyncio
import threading
from decimal import Decimal
from types import SimpleNamespace

import pytest

from alkstore import InvalidArgument, InvalidName, ReservedName
from tests.support.blocking import unwrap
from tests.support.jobs import TICK, payloads, seconds
from tests.support.waiting import in_background, start_waiting, wait_until

pytestmark = pytest.mark.contract(version="1.0.0", adr=10)


@pytest.fixture
def outbox(store):
    return store.outbox("mail")


def drain(outbox):
    delivered = []
    while outbox.run_once(lambda claim: delivered.append(claim.payload)):
        pass
    return delivered


def refuse(claim):
    raise ConnectionError("the relay is down")


def test_an_outbox_is_a_queue_under_a_reserved_name(store, outbox):
    job = outbox.queue.get_job(outbox.enqueue("x"))
    assert (job.queue, job.payload, job.max_attempts) == ("__alkstore_outbox:mail", "x", 5)
    assert store.queue("mail").claim() is None
    assert drain(store.outbox("other")) == []
    claimed = outbox.queue.claim().job
    assert claimed.claim_expires_at - claimed.claimed_at == seconds(60)


def test_queue_and_enqueue_options_and_the_type_apply(store, clock):
    outbox = store.outbox("🐘" * 255, type=Decimal, max_attempts=2)
    assert outbox.queue.get_job(outbox.enqueue(Decimal(1), delay=5)).max_attempts == 2
    outbox.enqueue(Decimal(2))
    outbox.enqueue(Decimal(3), priority=1)
    assert repr(drain(outbox)) == repr([Decimal(3), Decimal(2)])
    clock.advance(5)
    assert drain(outbox) == [Decimal(1)]


def test_returning_acks_one_message_whatever_is_returned(outbox):
    assert outbox.run_once(refuse) is False
    outbox.enqueue("a")
    outbox.enqueue("b")
    assert outbox.run_once(lambda claim: False) is True
    assert payloads(outbox.queue) == ["b"]
    assert outbox.run_once(lambda claim: object()) is True
    assert payloads(outbox.queue) == []


def test_a_message_commits_with_the_transaction(store, outbox, connect):
    connection = connect()
    outbox.enqueue("lost", tx=connection)
    connection.rollback()
    outbox.enqueue("raw", tx=connection)
    assert payloads(outbox.queue) == []
    connection.commit()
    with store.transaction() as tx:
        outbox.enqueue("ours", tx=tx)
        assert payloads(outbox.queue) == ["raw"]
    assert drain(outbox) == ["raw", "ours"]


def test_raising_retries_on_the_backoff_until_the_message_is_dead(outbox, clock):
    job_id = outbox.enqueue("x")
    for ceiling in [5, 10, 20, 40]:
        assert outbox.run_once(refuse) is True
        job = outbox.queue.get_job(job_id)
        assert seconds(ceiling / 2) <= job.run_at - clock.now() < seconds(ceiling)
        assert "the relay is down" in job.last_error
        clock.advance(job.run_at - clock.now() - TICK)
        assert outbox.run_once(refuse) is False
        clock.advance(TICK)
    assert outbox.run_once(refuse) is True
    assert payloads(outbox.queue, state="dead") == ["x"]


def test_an_unprintable_error_and_an_undecodable_payload_are_recorded_failures(store, outbox):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def deliver(claim):
        raise Unprintable

    first, second = outbox.enqueue("x"), outbox.enqueue("not a number")
    assert outbox.run_once(deliver)
    assert drain(store.outbox("mail", type=int)) == []
    assert "Unprintable" in outbox.queue.get_job(first).last_error
    assert "CodecError" in outbox.queue.get_job(second).last_error


def test_deliver_may_settle_the_claim_itself(outbox):
    job_id = outbox.enqueue("x")
    assert outbox.run_once(lambda claim: claim.fail("no such address"))
    job = outbox.queue.get_job(job_id)
    assert (job.state, job.last_error) == ("dead", "no such address")


def test_the_claim_is_renewed_during_delivery(store, clock):
    outbox = store.outbox("mail", visibility_timeout_s=0.03)
    outbox.enqueue("x")
    rivals = []

    def deliver(claim):
        for _ in range(3):
            clock.advance(0.02)
            wait_until(lambda: outbox.queue.get_job(claim.id).claim_expires_at == clock.now() + seconds(0.03))
            rivals.append(outbox.queue.claim())

    assert outbox.run_once(deliver)
    assert (rivals, payloads(outbox.queue)) == ([None] * 3, [])


def test_run_outlasts_failures_and_waits_for_more_until_stopped(store):
    outbox = store.outbox("mail", backoff_base_s=0)
    stop, delivered = threading.Event(), []

    def deliver(claim):
        if claim.attempts == 1:
            refuse(claim)
        delivered.append(claim.payload)

    outbox.enqueue("early")
    running = start_waiting(outbox.run, deliver, stop=stop)
    outbox.enqueue("late")
    wait_until(lambda: len(delivered) == 2)
    stop.set()
    running.result()
    assert (delivered, payloads(outbox.queue)) == (["early", "late"], [])


def test_a_stop_lets_the_delivery_finish_and_starts_no_other(outbox):
    delivered = []
    stop = SimpleNamespace(is_set=lambda: bool(delivered))
    outbox.enqueue("a")
    outbox.enqueue("b")
    for _ in range(2):
        in_background(outbox.run, lambda claim: delivered.append(claim.payload), stop=stop).result()
    assert (delivered, payloads(outbox.queue)) == (["a"], ["b"])


@pytest.mark.parametrize("api", ["async"])
def test_the_async_outbox_takes_any_kind_of_deliver(outbox, background_loop):
    delivered = []

    async def deliver(claim):
        await asyncio.sleep(0)
        delivered.append(claim.payload)

    for number, kind in enumerate([deliver, lambda claim: deliver(claim), lambda c: delivered.append(c.payload)]):
        outbox.enqueue(number)
        assert background_loop.run(unwrap(outbox).run_once, kind)
    assert (delivered, payloads(outbox.queue)) == ([0, 1, 2], [])


@pytest.mark.parametrize("api", ["sync"])
def test_the_sync_outbox_refuses_an_async_deliver_before_claiming(outbox):
    async def deliver(claim):
        pass

    job_id = outbox.enqueue("x")
    for run in [outbox.run_once, outbox.run]:
        with pytest.raises(InvalidArgument):
            run(deliver)
    assert outbox.queue.get_job(job_id).attempts == 0


def test_bad_arguments_are_refused(store, outbox):
    for name in ["", " ", "x" * 256, "a\0", None, "__alkstore_x"]:
        with pytest.raises(ReservedName if name == "__alkstore_x" else InvalidName):
            store.outbox(name)
    with pytest.raises(InvalidArgument, match="max_attempts"):
        store.outbox("mail", max_attempts=0)
    job_id = outbox.enqueue("x")
    with pytest.raises(InvalidArgument):
        outbox.run_once("not callable")
    assert outbox.queue.get_job(job_id).attempts == 0
