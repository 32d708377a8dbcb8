"""A producer or a worker, run as `python -m tests.drills.load SPEC`. Both 1.0.0 and this version run it.

Any error but a `DatabaseError` ends a producer, and fails the run.
"""

import itertools
import json
import random
import signal
import sys
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace

import alkstore
from alkstore import DatabaseError
from tests.chaos.journal import Pen

LIFETIME_S = 1800
LEASE_S = 3
TASK = {"visibility_timeout_s": LEASE_S, "max_attempts": 1000, "backoff_base_s": 0, "done_retention_s": 0}
# No unique constraint, which would hide a second effect.
TABLE = "CREATE TABLE effects (kind TEXT, subject BIGINT)"


def effect(kind, subject):
    return f"INSERT INTO effects VALUES ('{kind}', {subject})"


def declare(app, note):
    def commit(kind, order, record):
        with app.store.transaction() as tx:
            tx.execute(effect(kind, order))
            record(tx=tx)
        note("applied", kind, order)

    async def acommit(kind, order, record):
        async with app.astore.transaction() as tx:
            await tx.execute(effect(kind, order))
            await record(tx=tx)
        note("applied", kind, order)

    @app.task(name="ship", **TASK)
    def ship(order: int) -> None:
        note("started", time.monotonic())
        commit("ship", order, alkstore.current_job().ack)

    @app.task(name="aship", **TASK)
    async def aship(order: int) -> None:
        note("started", time.monotonic())
        await acommit("ship", order, alkstore.current_job().aack)

    def book(order: int) -> None:
        commit("book", order, lambda tx: alkstore.current_job().checkpoint(None, tx=tx))

    async def abook(order: int) -> None:
        await acommit("book", order, lambda tx: alkstore.current_job().acheckpoint(None, tx=tx))

    def draw() -> str:
        """A step that ran again after it was recorded would give another value."""
        return uuid.uuid4().hex

    @app.task(name="fulfil", **TASK)
    def fulfil(order: int) -> None:
        job = alkstore.current_job()
        note("step", order, job.step("draw", draw))
        job.step("book", book, order)
        job.receive("paid")
        job.join("shipped", job.spawn("ship", ship, [{"order": order}]))
        commit("close", order, job.ack)

    @app.task(name="afulfil", **TASK)
    async def afulfil(order: int) -> None:
        job = alkstore.current_job()
        note("step", order, await job.astep("draw", draw))
        await job.astep("book", abook, order)
        await job.areceive("paid")
        await job.ajoin("shipped", await job.aspawn("ship", aship, [{"order": order}]))
        await acommit("close", order, job.aack)

    @app.consumer("orders", name="totals", visibility_timeout_s=LEASE_S)
    def project(event: alkstore.StreamEvent[int]) -> None:
        commit("project", event.payload, alkstore.current_job().ack)

    return [ship, aship], [fulfil, afulfil]


def persist(call):
    while True:
        with suppress(DatabaseError):
            return call()
        time.sleep(0.05)


def produce(app, note, spec):
    chance, stopping = random.Random(f"{spec.seed} {spec.life}"), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    tasks, workflows = declare(app, note)
    stream = app.store.stream("orders")
    options = [{}, {}, {"delay": 0.05}, {"concurrency_key": "account", "concurrency_limit": 2}]
    if spec.new_features:
        options += [{"order_key": "account"}, {"fair_key": "tenant"}]

    def enqueue(order):
        chance.choice(tasks).using(**chance.choice(options)).enqueue(order)
        note("promised", "ship", order)

    def publish(order):
        note("published", stream.publish(order), order)
        note("promised", "project", order)

    def transact(order):
        with app.store.transaction() as tx:
            chance.choice(tasks).using(tx=tx, **chance.choice(options)).enqueue(order)
            stream.publish(order, tx=tx)
        note("promised", "ship", order)
        note("promised", "project", order)

    def start_run(order):
        # The keys make a repeat safe when the reply to a commit is lost.
        workflow = chance.choice(workflows).using(unique_key=str(order))
        handle = persist(lambda: workflow.enqueue(order))
        persist(lambda: handle.send("paid", None, key="once"))
        for kind in ("book", "ship", "close"):
            note("promised", kind, order)

    calls = [enqueue, publish, transact, *([start_run] if spec.new_features else [])]
    for order in itertools.count(spec.life * 1_000_000):
        if stopping:
            return
        try:
            chance.choice(calls)(order)
        except DatabaseError as error:
            note("error", str(error)[:200])
        time.sleep(chance.uniform(0.01, 0.06))


def work(app, note, _spec):
    declare(app, note)
    app.run_worker(concurrency=4)


def main(spec):
    signal.alarm(LIFETIME_S)  # No process lingers, even if the test run is killed.
    assert alkstore.__file__.startswith(spec.source), f"{alkstore.__file__} is the wrong version"
    app = alkstore.App(spec.url, **spec.options)
    {"producer": produce, "worker": work}[spec.role](app, Pen(spec.journal, spec.name), spec)
    app.close()


if __name__ == "__main__":
    main(SimpleNamespace(**json.loads(sys.argv[1])))
