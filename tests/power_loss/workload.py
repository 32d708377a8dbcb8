"""The process under the shim. After each call that returns, it notes in the shim's log what is now promised."""

import asyncio
import ctypes
import itertools
import json
import random
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime

import alkstore
from alkstore.testing import ManualClock
from tests.support.processes import StoreAddress
from tests.support.workflows import AsyncCalls, SyncCalls, awaited, blocking

START = datetime(2040, 1, 1, tzinfo=UTC)
QUEUE = {"max_attempts": 1000, "backoff_base_s": 0, "visibility_timeout_s": 30, "done_retention_s": 10**9}
STEPS = ["reserve", "quote", "settle"]
CHECKPOINTED = ["reserve", "settle"]
# No unique constraint: it would hide a second effect.
TABLE = "CREATE TABLE IF NOT EXISTS effects (what TEXT, job INTEGER)"
OPENINGS, CALLS = 6, 40
PAST_AUTOCHECKPOINT_BYTES = 11_000_000


def make_app(address, promise=lambda *fact: None):
    app = alkstore.App(address.url, **address.options)
    job = SyncCalls(app) if address.api == "sync" else AsyncCalls(app)

    async def work(step):
        if step in CHECKPOINTED:
            async with job.transaction() as tx:
                await awaited(tx.execute("INSERT INTO effects VALUES (?, ?)", (step, alkstore.current_job().job.id)))
                await job.checkpoint(tx=tx)

    async def fulfil():
        for step in STEPS:
            await job.step(step, work, step)
            promise("step", alkstore.current_job().job.id, step)

    return app, app.task(name="fulfil", queue="runs", **QUEUE)(blocking(fulfil) if address.api == "sync" else fulfil)


class Workload:
    def __init__(self, path, synchronous, seed):
        self.path, self.chance, self.clock = path, random.Random(seed), ManualClock(START)
        self.options = {"synchronous": synchronous, "clock": self.clock}
        self.numbers, self.shim = itertools.count(1), ctypes.CDLL(None)

    def note(self, kind, *values):
        self.shim.shim_note(json.dumps([kind, *values]).encode())

    def promise(self, *fact):
        self.note("promised", *fact)

    def run(self, fills_the_disk):
        """Each close checkpoints and deletes the WAL, and the next opening has the other API."""
        calls = [self.enqueue, self.order, self.ack, self.ack, self.publish, self.workflow]
        for opening in range(OPENINGS):
            self.address = StoreAddress(self.path, self.options, ["sync", "async"][opening % 2])
            with self.address.open() as self.store:
                self.jobs, self.stream = self.store.queue("jobs", **QUEUE), self.store.stream("events")
                with self.store.transaction() as tx:
                    tx.execute(TABLE)
                if opening == OPENINGS - 1:  # Last, because every later image has to hold it.
                    self.promise("job", self.store.queue("large").enqueue("x" * PAST_AUTOCHECKPOINT_BYTES))
                for _ in range(CALLS):
                    call = self.chance.choice(calls)
                    if fills_the_disk and self.chance.random() < 0.5:
                        self.with_little_room(call)
                    call()
                    if self.chance.random() < 0.15:
                        self.checkpoint()
                if fills_the_disk and opening % 3 == 1:
                    self.shim.shim_set_room(10_000)  # so that the checkpoint of the close stops halfway
            self.shim.shim_set_room(-1)

    def with_little_room(self, call):
        self.shim.shim_set_room(self.chance.choice([0, self.chance.randrange(60_000)]))
        try:
            call()
        except alkstore.DatabaseError as error:
            self.note("refused", call.__name__, str(error), isinstance(error, alkstore.Busy))
            self.jobs.stats()  # Reads need no room.
        self.shim.shim_set_room(-1)
        self.clock.advance(60)  # A claim that could not be completed lapses.

    def payload(self):
        return [next(self.numbers), "x" * self.chance.choice([0, 100, 9000])]

    def enqueue(self):
        for job in self.jobs.enqueue_many([self.payload() for _ in range(self.chance.randint(1, 3))]):
            self.promise("job", job)

    def order(self):
        with self.store.transaction() as tx:
            job = self.jobs.enqueue("order", tx=tx)
            tx.execute("INSERT INTO effects VALUES ('order', ?)", (job,))
            self.stream.publish(["order", job], tx=tx)
        self.promise("job", job)

    def ack(self):
        if claim := self.jobs.claim():
            if claim.id % 2:
                assert claim.ack()
            else:
                with self.store.transaction() as tx:
                    tx.execute("INSERT INTO effects VALUES ('ack', ?)", (claim.id,))
                    assert claim.ack(tx=tx)
            self.promise("ack", claim.id)

    def publish(self):
        payload = self.payload()
        self.promise("event", self.stream.publish(payload), payload[0])

    def workflow(self):
        app, fulfil = make_app(self.address, self.promise)

        async def run():
            try:
                self.promise("job", (await fulfil.aenqueue()).id)
                await app.adrain()
            finally:
                await app.aclose()

        with closing(app):
            if self.address.api == "async":
                asyncio.run(run())
            else:
                self.promise("job", fulfil.enqueue().id)
                app.drain()

    def checkpoint(self):
        """The next commit then restarts the WAL, over its old frames unless it was truncated."""
        with closing(sqlite3.connect(self.path)) as connection:
            connection.execute(f"PRAGMA wal_checkpoint({self.chance.choice(['PASSIVE', 'RESTART', 'TRUNCATE'])})")


if __name__ == "__main__":
    path, synchronous, seed, disk = sys.argv[1:]
    Workload(path, synchronous, int(seed)).run(fills_the_disk=disk == "full")
