"""Cancelling async calls on streams, listeners, locks and the outbox.

The clock stands still, so nothing that a cancelled call kept can come back by expiring.
"""

import asyncio

import pytest

import alkstore
from tests.support.blocking import cancel_after
from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.contract(version="1.0.0", adr=10)

TURNS = range(24)


@pytest.fixture
def run(database, clock, background_loop):
    async def with_a_store(scenario):
        async with (
            asyncio.timeout(PATIENCE_S),
            await alkstore.aopen(database.url, clock=clock, **database.options) as store,
        ):
            await scenario(store)

    return lambda scenario: background_loop.run(with_a_store, scenario)


async def pass_through(store):
    async with store.lock("report") as lock:
        await asyncio.sleep(0)
        return lock.fence


def test_a_cancelled_try_lock_keeps_no_lock(run):
    async def scenario(store):
        for turns in TURNS:
            if lock := await cancel_after(turns, store.try_lock("report", 3600)):
                assert await lock.release()
            assert await pass_through(store) > turns

    run(scenario)


def test_a_block_cancelled_on_its_way_in_or_out_keeps_no_lock(run):
    async def scenario(store):
        for turns in range(48):
            await cancel_after(turns, pass_through(store))
            assert await pass_through(store) > turns

    run(scenario)


def test_a_cancelled_waiter_does_not_take_the_lock_later(run):
    async def scenario(store):
        held = await store.try_lock("report", 3600)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pass_through(store), 0.03)
        assert await held.release()
        assert await pass_through(store) > held.fence

    run(scenario)


@pytest.mark.parametrize("method", ["run_once", "run"])
def test_a_cancelled_delivery_hands_the_message_back(run, method):
    async def scenario(store):
        outbox, started = store.outbox("mail"), asyncio.Event()

        async def deliver(claim):
            started.set()
            await asyncio.Event().wait()

        job_id = await outbox.enqueue("x")
        delivering = asyncio.create_task(getattr(outbox, method)(deliver))
        await started.wait()
        delivering.cancel()
        with pytest.raises(asyncio.CancelledError):
            await delivering
        assert (await outbox.queue.claim(timeout=None)).id == job_id

    run(scenario)


def test_run_once_cancelled_anywhere_loses_no_message(run):
    async def scenario(store):
        outbox, delivered = store.outbox("mail"), set()

        async def deliver(claim):
            await asyncio.sleep(0)
            delivered.add(claim.payload)

        for turns in TURNS:
            await outbox.enqueue(turns)
            await cancel_after(turns, outbox.run_once(deliver))
            while turns not in delivered:
                await outbox.run_once(deliver)
        assert delivered == set(TURNS)

    run(scenario)


@pytest.mark.contract(version="1.0.0", adr=8)
def test_a_cancelled_publish_is_all_or_nothing_and_leaves_no_gap(run):
    async def scenario(store):
        stream = store.stream("sales")
        for turns in TURNS:
            await cancel_after(turns, stream.publish_many([turns] * 3))
        last = await stream.publish("last")
        events = await stream.read_since(0, limit=last)
        assert [event.offset for event in events] == list(range(1, last + 1))
        assert {sum(event.payload == turns for event in events) for turns in TURNS} <= {0, 3}

    run(scenario)


@pytest.mark.contract(version="1.0.0", adr=9)
def test_a_cancelled_receive_loses_no_wake(run):
    async def scenario(store):
        async with await store.listen("news") as listener:
            for turns in TURNS:
                wake, _ = await asyncio.gather(cancel_after(turns, listener.recv()), store.notify("news", turns))
                assert (wake or await listener.recv()).payload == turns

    run(scenario)
