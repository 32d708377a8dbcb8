"""What only the async API can get wrong: blocking the loop, sharing it, and being cancelled."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import alkstore
from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.contract(version="1.0.0", adr=2)


@pytest.fixture
def run(database, background_loop):
    """Runs `scenario(store, queue)` on a loop, with no proxy in between."""

    async def with_a_store(scenario):
        async with (
            asyncio.timeout(2 * PATIENCE_S),
            await alkstore.aopen(database.url, **database.options) as store,
        ):
            return await scenario(store, store.queue("emails"))

    return lambda scenario: background_loop.run(with_a_store, scenario)


async def cancel_after(turns, coroutine):
    """Cancel the call after some turns of the loop. Its result if it finished all the same, else None."""
    task = asyncio.create_task(coroutine)
    for turn in range(turns):
        await asyncio.sleep(0.0002 if turn % 4 == 3 else 0)
    task.cancel()
    with suppress(asyncio.CancelledError):
        return await task


def test_waiting_for_a_lock_does_not_block_the_loop(run, database):
    async def scenario(store, queue):
        rival = database.connect()
        rival.execute("BEGIN IMMEDIATE" if database.engine == "sqlite" else f"LOCK {database.table('jobs')}")
        enqueuing = asyncio.create_task(queue.enqueue("x"))
        await asyncio.sleep(0.05)
        assert not enqueuing.done()
        rival.rollback()
        assert await enqueuing == (await queue.claim()).id

    run(scenario)


def test_writers_that_wait_for_a_transaction_do_not_starve_it_of_threads(run):
    async def scenario(store, queue):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        async with store.transaction() as tx:
            writers = [asyncio.create_task(queue.enqueue(number)) for number in range(60)]
            await asyncio.sleep(0.02)
            await queue.enqueue("inside", tx=tx)
            await queue.stats()
        await asyncio.gather(*writers)
        assert (await queue.stats()).ready == 61

    run(scenario)


def test_concurrent_transactions_on_one_loop_stay_apart(run):
    async def scenario(store, queue):
        async def keep_if_even(number):
            with suppress(ValueError):
                async with store.transaction() as tx:
                    await queue.enqueue(number, tx=tx)
                    await asyncio.sleep(0)
                    if number % 2:
                        raise ValueError

        await asyncio.gather(*map(keep_if_even, range(30)))
        assert sorted(job.payload for job in await queue.jobs()) == list(range(0, 30, 2))

    run(scenario)


def test_a_cancelled_claim_releases_what_it_took(run):
    async def scenario(store, queue):
        job_ids = await queue.enqueue_many(["a", "b", "c"])
        for turns in range(30):
            for claim in await cancel_after(turns, queue.claim_batch(3, timeout=None)) or []:
                assert await claim.release()
            claims = []
            while len(claims) < 3:
                claims += await queue.claim_batch(3, timeout=None)
            assert sorted((claim.id, claim.attempts) for claim in claims) == [(i, 1) for i in job_ids]
            for claim in claims:
                await claim.release()

    run(scenario)


def test_a_cancelled_waiter_takes_no_later_job(run):
    async def scenario(store, queue):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(aiter(queue.claims())), 0.05)
        job_id = await queue.enqueue("x")
        claim = await queue.claim(timeout=None)
        assert (claim.id, claim.attempts) == (job_id, 1)

    run(scenario)


def test_a_cancelled_transaction_is_all_or_nothing_and_lets_the_next_writer_in(run, orders):
    async def scenario(store, queue):
        async def place(order):
            async with store.transaction() as tx:
                await orders.add(tx, order)
                await queue.enqueue(order, tx=tx)

        for turns in range(40):
            await cancel_after(turns, place(turns))
            await place(1000 + turns)

    async def enqueued(store, queue):
        return sorted(job.payload for job in await queue.jobs())

    run(scenario)
    assert run(enqueued) == orders.committed()
    assert set(range(1000, 1040)) <= set(orders.committed())


@pytest.mark.contract(version="1.1.0", adr=23)
def test_a_waiter_ends_whenever_it_is_cancelled(run):
    """On Python 3.11, older releases of psycopg lose a cancellation that comes together with the server's reply."""

    async def scenario(store, queue):
        await queue.claim()
        for turns in range(200):
            waiter = asyncio.create_task(queue.claim(timeout=None))
            for _ in range(turns % 20):
                await asyncio.sleep(0)
            time.sleep(0.002)  # with the loop blocked, so that the reply is there when it next looks
            await asyncio.sleep(0)
            waiter.cancel()
            await asyncio.wait([waiter])
            assert waiter.cancelled()

    run(scenario)
