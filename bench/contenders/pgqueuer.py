"""On asyncpg and uvloop."""

import asyncio
import functools
import json
import time
import uuid
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.ports.repository import EntrypointExecutionParameter
from pgqueuer.types import QueueExecutionMode

from bench.workload import BATCH, BATCHES, DRAINED, PAYLOAD, SINGLES, Stopwatch, Tally, child, median_latency_ms

TUNED_BATCH = 500


async def connect(url, *, install=True):
    queries = Queries(AsyncpgDriver(await asyncpg.connect(url)))
    if install:
        await queries.install()
    return queries


def with_queries(measure):
    @functools.wraps(measure)
    def run(url):
        async def main():
            return await measure(await connect(url))

        return uvloop.run(main())

    return run


async def fill(queries, count):
    await queries.enqueue(["noop"] * count, [json.dumps(PAYLOAD).encode() for _ in range(count)], [0] * count)


@with_queries
async def enqueue_one(queries):
    with Stopwatch(SINGLES) as watch:
        for _ in range(SINGLES):
            await queries.enqueue("noop", json.dumps(PAYLOAD).encode())
    return watch.rate


@with_queries
async def enqueue_batch(queries):
    with Stopwatch(BATCH * BATCHES) as watch:
        for _ in range(BATCHES):
            await fill(queries, BATCH)
    return watch.rate


async def claim(queries, count, size):
    await fill(queries, count)
    entrypoints, worker = {"noop": EntrypointExecutionParameter(concurrency_limit=0)}, uuid.uuid4()
    with Stopwatch(count) as watch:
        for _ in range(count // size):
            jobs = await queries.dequeue(size, entrypoints, worker, None, timedelta(seconds=300))
            assert len([json.loads(job.payload) for job in jobs]) == size
            await queries.log_jobs([(job, "successful", None) for job in jobs])
    return watch.rate


@with_queries
async def claim_one(queries):
    return await claim(queries, SINGLES, 1)


@with_queries
async def claim_hundred(queries):
    return await claim(queries, DRAINED, 100)


@with_queries
async def drain(queries):
    await fill(queries, DRAINED)
    manager, tally = QueueManager(queries), Tally()

    @manager.entrypoint("noop")
    async def noop(job):
        json.loads(job.payload)
        tally()

    await manager.run(batch_size=TUNED_BATCH, mode=QueueExecutionMode.drain)
    return tally.rate(DRAINED)


def answer_pings(url, pipe):
    async def main():
        manager = QueueManager(await connect(url, install=False))

        @manager.entrypoint("ping")
        async def ping(job):
            pipe.send(time.monotonic() - json.loads(job.payload))

        await manager.run()

    uvloop.run(main())


def latency(url):
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        queries = runner.run(connect(url))
        send = runner.get_loop().run_until_complete
        with child(answer_pings, url) as pipe:
            return median_latency_ms(lambda now: send(queries.enqueue("ping", json.dumps(now).encode())), pipe)
