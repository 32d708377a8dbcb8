"""An async call cancelled at each of its awaits does all or nothing, and leaves the store usable."""

import asyncio
import itertools
import types

import pytest

import alkstore
from tests.support.waiting import PATIENCE_S, wait_until


class Cancellation:
    """Cancels a call at its nth await.

    "early" cancels as the call suspends, "late" when what it awaited is done but the call has not resumed,
    and "twice" also interrupts its cleanup.
    """

    def __init__(self, nth, timing):
        self._targets = {nth, nth + 1} if timing == "twice" else {nth}
        self._late = timing == "late"
        self.struck = False

    async def run(self, call):
        async def supervised():
            return await self._step_through(call)

        task = asyncio.create_task(supervised())
        await asyncio.wait([task], timeout=PATIENCE_S)
        assert task.done(), "the call hung"
        if not task.cancelled():
            task.result()
        assert task.cancelled() == self.struck, "the call swallowed its cancellation"

    @types.coroutine
    def _step_through(self, call):
        task = asyncio.current_task()
        resume, value = call.send, None
        for step in itertools.count():
            try:
                awaited = resume(value)
            except StopIteration:
                return
            if step in self._targets:
                self.struck = True
                if self._late and awaited is not None:
                    awaited.add_done_callback(lambda _: task.cancel())
                else:
                    task.cancel()
            try:
                resume, value = call.send, (yield awaited)
            except BaseException as error:
                resume, value = call.throw, error


@pytest.fixture(params=["early", "late", "twice"])
def at_each_await(request, database, clock):
    """Runs `scenario(store, queue, cancel)` on a new queue for each await, until the call outruns them."""

    async def run(scenario):
        reports = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: reports.append(context))
        # With a pool of one, a leaked connection or transaction stops the next writer.
        async with await alkstore.aopen(database.url, clock=clock, pool_size=1, **database.options) as store:
            for nth in range(200):
                cancellation = Cancellation(nth, request.param)
                await scenario(store, store.queue(f"jobs-{nth}"), cancellation.run)
                if not cancellation.struck:
                    break
        assert 0 < nth < 199
        assert not reports

    return lambda scenario: asyncio.run(run(scenario))


async def payloads_after_another_write(queue):
    await queue.enqueue("next")
    payloads = [job.payload for job in await queue.jobs()]
    payloads.remove("next")
    return payloads


def test_enqueue(at_each_await):
    async def scenario(store, queue, cancel):
        await cancel(queue.enqueue("work"))
        assert await payloads_after_another_write(queue) in ([], ["work"])

    at_each_await(scenario)


def test_enqueue_many(at_each_await):
    async def scenario(store, queue, cancel):
        await cancel(queue.enqueue_many(range(50)))
        assert await payloads_after_another_write(queue) in ([], list(range(50)))

    at_each_await(scenario)


@pytest.mark.parametrize("timeout", [0, PATIENCE_S], ids=["at once", "waiting"])
def test_a_claim_releases_what_it_took(at_each_await, timeout):
    async def scenario(store, queue, cancel):
        job_ids = await queue.enqueue_many(range(3))
        claims = []

        async def claim_two():
            claims.append(await queue.claim(timeout=timeout))
            claims.extend(await queue.claim_batch(2, timeout=timeout))

        await cancel(claim_two())
        # The clock stands still, so only a release can bring a job back.
        while len(claims) < 3:
            claims.append(await queue.claim(timeout=PATIENCE_S))
            assert claims[-1] is not None, "the cancelled call kept a job"
        assert sorted((claim.id, claim.attempts) for claim in claims) == [(job_id, 1) for job_id in job_ids]

    at_each_await(scenario)


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_claim_that_the_server_is_still_running_is_released_too(database, clock):
    """A second cancel, as anyio's scopes send, stops the driver from waiting for the statement's end."""
    sleepers = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE %s"

    def is_claiming():
        return database.execute(sleepers, [f"%{database.schema}%"])

    async def scenario():
        async with await alkstore.aopen(database.url, clock=clock, **database.options) as store:
            queue = store.queue("jobs")
            job_id = await queue.enqueue("work")
            database.execute(
                "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
                " AS $$BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END$$;"
                f"CREATE TRIGGER dawdle BEFORE UPDATE ON {database.table('jobs')} FOR EACH ROW"
                " WHEN (NEW.worker_id = 'slow' AND NEW.phase = 'processing') EXECUTE FUNCTION dawdle()"
            )
            claiming = asyncio.create_task(queue.claim(worker_id="slow"))
            await asyncio.to_thread(wait_until, lambda: claiming.done() or is_claiming())
            while claiming.cancel():
                await asyncio.sleep(0)
            if not claiming.cancelled():  # On a very slow machine the claim finishes first.
                await claiming.result().release()

            claim = await queue.claim(timeout=PATIENCE_S)

            assert claim is not None, "the cancelled call kept the job"
            assert (claim.id, claim.attempts) == (job_id, 1)

    asyncio.run(scenario())


def test_ack(at_each_await):
    async def scenario(store, queue, cancel):
        await queue.enqueue("work")
        claim = await queue.claim()
        await cancel(claim.ack())
        await claim.ack()
        assert await payloads_after_another_write(queue) == []

    at_each_await(scenario)


def test_transaction(at_each_await, database):
    database.execute("CREATE TABLE orders (id INTEGER)")
    order_ids = itertools.count()

    async def scenario(store, queue, cancel):
        order = next(order_ids)

        async def place_order():
            async with store.transaction() as tx:
                await tx.execute(f"INSERT INTO orders VALUES ({order})")
                await queue.enqueue(order, tx=tx)

        await cancel(place_order())
        jobs = await payloads_after_another_write(queue)
        orders = [order for (order,) in database.execute(f"SELECT id FROM orders WHERE id = {order}")]
        assert jobs == orders

    at_each_await(scenario)
