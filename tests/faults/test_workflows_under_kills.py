"""Workflows across real workers that are killed. ALKSTORE_FULL_SIZE=1 runs them at full size."""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

import alkstore
from tests.faults.test_keys_under_load import FULL_SIZE, OPEN, QUEUE, SEED, Workers, is_drained
from tests.support.workflows import AsyncCalls, SyncCalls, awaited, blocking, outcome

RUNS, KILLS = (1000, 100) if FULL_SIZE else (40, 10)
CHILDREN = 10
EFFECTS = ["reserve", *(f"ship {item}" for item in range(CHILDREN)), "settle"]

pytestmark = pytest.mark.timeout(280)


def make_app(address, journal=None):
    """Every other worker has the tasks as async functions, so a run moves between the two APIs."""
    app = alkstore.App(address.url, **address.options | OPEN)
    job = SyncCalls(app) if address.api == "sync" else AsyncCalls(app)

    def task(function):
        return app.task(name=function.__name__, **QUEUE)(blocking(function) if address.api == "sync" else function)

    async def note(step: str) -> float:
        """A step's result is the time of the claim that ran it."""
        claimed = alkstore.current_job().job
        journal.write(f"{json.dumps([claimed.id, step, claimed.claimed_at.timestamp()])}\n".encode())
        return claimed.claimed_at.timestamp()

    async def write(tx, order, effect):
        await awaited(tx.execute(f"INSERT INTO effects VALUES ({order}, '{effect}')"))

    async def transact(order, effect) -> float:
        claimed_at = await note(effect)
        async with job.transaction() as tx:
            await write(tx, order, effect)
            await job.checkpoint(claimed_at, tx=tx)
        time.sleep(0.002)  # so that some kills fall between the commit and the return
        return claimed_at

    @task
    async def ship(order: int, item: int) -> int:
        if item % 2:
            await job.step(f"ship {item}", transact, order, f"ship {item}")
        else:
            async with job.transaction() as tx:
                await write(tx, order, f"ship {item}")
                await job.ack(item, tx=tx)
        return item

    @task
    async def fulfil(order: int):
        await job.step("reserve", transact, order, "reserve")
        await job.step("quote", note, "quote")
        await job.sleep("cool off", 0.02)
        approval = await job.receive("approval", type=int)
        parcels = await job.spawn("ship", ship, [{"order": order, "item": item} for item in range(CHILDREN)])
        shipped = await job.join("shipped", parcels)
        await job.step("settle", transact, order, "settle")
        return [approval, shipped]

    return app, fulfil, ship


def work(parent, address, journals, life):
    # The journal is unbuffered, so that what is written survives SIGKILL.
    with (journals / f"{life}.steps").open("wb", buffering=0) as journal, closing(make_app(address, journal)[0]) as app:
        app.run_worker(concurrency=4, stop=SimpleNamespace(is_set=parent.has_spoken))


def last_claim_of_each_step(journals):
    claims = defaultdict(list)
    for path in journals.glob("*.steps"):
        for job_id, step, claimed_at in map(json.loads, path.read_text().split("\n")[:-1]):
            claims[job_id, step].append(claimed_at)
    assert all(len(set(each)) == len(each) for each in claims.values()), "a step ran twice under one claim"
    return {step: max(each) for step, each in claims.items()}


def test_runs_finish_with_each_effect_once_while_workers_are_killed(sync_address, database, children, tmp_path):
    database.execute("CREATE TABLE effects (run integer, effect text)")
    app, fulfil, ship = make_app(sync_address)
    chance, handles, wave = random.Random(SEED), [], RUNS // KILLS
    with closing(app):
        queue, counter = app.store.queue("default"), database.connect()

        def effects():
            (count,) = counter.execute("SELECT count(*) FROM effects").fetchone()
            counter.rollback()
            return count

        def approve(orders):
            for order in orders:
                assert handles[order].send("approval", order)

        workers = Workers(children, sync_address, tmp_path, 3, work)
        # Enqueues and kills follow progress, not time, so a slow machine gets as many and still finishes.
        for first in range(0, RUNS, wave):
            before = effects()
            handles += fulfil.enqueue_many({"order": order} for order in range(first, first + wave))
            approve(range(first, first + wave, 2))  # these signals come before their receives, and the others after
            target = max(before, (first - 2 * wave) * len(EFFECTS)) + chance.randint(1, wave * len(EFFECTS) // 2)
            workers.wait_until(lambda target=target: effects() >= target)
            workers.replace_one(chance)
            approve(range(first + 1, first + wave, 2))
        workers.wait_until(lambda: is_drained(queue))
        workers.stop()

        assert list(map(outcome, handles)) == [[order, list(range(CHILDREN))] for order in range(RUNS)]
        jobs = list(app.store.find_jobs())
        assert Counter((job.parent_id, job.state) for job in jobs) == {
            (None, "done"): RUNS,
            **{(handle.id, "done"): CHILDREN for handle in handles},
        }
        assert Counter(database.execute("SELECT run, effect FROM effects")) == {
            (order, effect): 1 for order in range(RUNS) for effect in EFFECTS
        }
        recorded = {
            (job.id, step.name): step.result
            for job in jobs
            for step in ship.handle(job.id).steps()
            if step.kind == "step"
        }
        assert recorded == last_claim_of_each_step(tmp_path), "a step ran again after it was recorded"
        interrupted = sum(job.last_error == "claim expired" for job in jobs)
        assert interrupted, "no kill hit a running job"
        print(f"\n{database.engine}: {RUNS} runs, {KILLS} kills, {interrupted} jobs taken over")
