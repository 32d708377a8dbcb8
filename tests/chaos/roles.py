"""What each process does until it is killed. Any error but a `DatabaseError` ends it, and fails the run."""

import asyncio
import itertools
import random
import threading
import time
from contextlib import contextmanager, suppress

import alkstore
from alkstore import Busy, DatabaseError
from tests.chaos import flows
from tests.chaos.leases import BUSY_TIMEOUT_S, LEASE_S, QUEUE, Abandoned, holding

TABLES = [
    "CREATE TABLE orders (id BIGINT, job BIGINT, unique_key TEXT)",
    # No unique constraints: they would hide a second effect.
    "CREATE TABLE effects (job BIGINT, order_id BIGINT, attempt INTEGER)",
    "CREATE TABLE projections (turn BIGINT, event BIGINT, payload BIGINT)",
    "CREATE INDEX projections_by_turn ON projections (turn)",
    *flows.TABLES,
]


@contextmanager
def outlasting_errors(note):
    try:
        yield
    except DatabaseError as error:
        note("error", str(error)[:200])


def produce(note, address, seed, life):
    chance, ids = random.Random(f"{seed} {life}"), itertools.count(life * 1_000_000)
    kinds = itertools.cycle(chance.sample(flows.KINDS, len(flows.KINDS)))
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        note("ready")
        while True:
            with outlasting_errors(note):
                place_orders(note, store, chance, [next(ids) for _ in range(chance.choice([1, 1, 2, 3]))])
                if chance.random() < 0.2:
                    note("announced", payload := next(ids))
                    note("numbered", store.stream("orders").publish(payload), payload)
                if chance.random() < 0.3:
                    hold_the_lock(note, store, chance)
                if chance.random() < 0.3:
                    flows.make_requests(note, store, chance, next(kinds), ids)
            time.sleep(chance.uniform(0.02, 0.1))


def place_orders(note, store, chance, orders):
    options = chance.choice([{}, {}, {"delay": 0.05}, {"concurrency_key": "account"}, {"unique_key": "report"}])
    unique_key = f"'{options['unique_key']}'" if "unique_key" in options else "NULL"
    queue, committing = store.queue("orders", **QUEUE), False
    try:
        with store.transaction() as tx:
            for order in orders:
                payload = {"task": chance.choice(["ship", "aship"]), "kwargs": {"order": order}}
                job = queue.enqueue(payload, tx=tx, **options)
                tx.execute(f"INSERT INTO orders VALUES ({order}, {job}, {unique_key})")
            store.stream("orders").publish_many(orders, tx=tx)
            time.sleep(chance.uniform(0, 0.01))  # so that some faults find the transaction open
            if chance.random() < 0.2:
                raise Abandoned
            committing = True
    except Abandoned:
        note("rolled back", *orders)
    except DatabaseError as error:
        note("in doubt" if committing and not isinstance(error, Busy) else "rolled back", *orders)
        raise
    else:
        note("committed", *orders)


def hold_the_lock(note, store, chance):
    asked_at = time.time()
    if lock := store.try_lock("leader", LEASE_S):
        with holding(note, ["lock"], asked_at + LEASE_S, lock.fence):
            time.sleep(chance.uniform(0, 0.04))
        lock.release()


def subscribe(note, address, position):
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        note("ready")
        while True:
            with outlasting_errors(note):
                for event in store.stream("orders").subscribe(after=position):
                    note("read", position, event.offset, event.payload)
                    position = event.offset


def work(note, address, seed, life):
    chance = random.Random(f"{seed} {life}")

    @contextmanager
    def lifespan():
        note("ready")
        yield

    app = alkstore.App(address.url, lifespan=lifespan, busy_timeout_s=BUSY_TIMEOUT_S, **address.options)
    declare_tasks(app, note, chance)
    declare_consumer(app, note, address.api)
    flows.declare_tasks(app, note, chance, address.api)
    app.run_worker(concurrency=4, stop=threading.Event())


def declare_tasks(app, note, chance):
    @contextmanager
    def attempt(order):
        job = alkstore.current_job().job
        note("started", job.id, order, job.attempts)
        things = [f"job {job.id}", *(f"key {key}" for key in (job.concurrency_key, job.unique_key) if key)]
        with holding(note, things, job.claim_expires_at.timestamp()) as let_go:

            def before_commit():
                if chance.random() < 0.05:
                    raise Abandoned
                let_go()

            yield f"INSERT INTO effects VALUES ({job.id}, {order}, {job.attempts})", before_commit
        note("acked", job.id, order, job.attempts)

    @app.task(name="ship", queue="orders", **QUEUE)
    def ship(order: int) -> None:
        with attempt(order) as (effect, before_commit):
            time.sleep(chance.uniform(0, 0.04))
            with app.store.transaction() as tx:
                tx.execute(effect)
                alkstore.current_job().ack(tx=tx)
                before_commit()

    @app.task(name="aship", queue="orders", **QUEUE)
    async def aship(order: int) -> None:
        with attempt(order) as (effect, before_commit):
            await asyncio.sleep(chance.uniform(0, 0.04))
            async with app.astore.transaction() as tx:
                await tx.execute(effect)
                await alkstore.current_job().aack(tx=tx)
                before_commit()


def declare_consumer(app, note, api):
    """Its handlers repeat a failed transaction themselves, because a consumer's backoff lasts seconds."""

    def projection(event):
        turn = "SELECT coalesce(max(turn), 0) + 1 FROM projections"
        return f"INSERT INTO projections VALUES (({turn}), {event.offset}, {event.payload})"

    def project(event: alkstore.StreamEvent[int]) -> None:
        while True:
            with suppress(DatabaseError):
                with app.store.transaction() as tx:
                    alkstore.current_job().ack(tx=tx)
                    tx.execute(projection(event))
                return note("projected")
            time.sleep(0.05)

    async def aproject(event: alkstore.StreamEvent[int]) -> None:
        while True:
            with suppress(DatabaseError):
                async with app.astore.transaction() as tx:
                    await alkstore.current_job().aack(tx=tx)
                    await tx.execute(projection(event))
                return note("projected")
            await asyncio.sleep(0.05)

    app.consumer("orders", name="totals", visibility_timeout_s=LEASE_S)(project if api == "sync" else aproject)
