import time

import procrastinate
import uvloop

from bench.workload import BATCH, BATCHES, DRAINED, PAYLOAD, SINGLES, Stopwatch, Tally, child, median_latency_ms


def producer(url):
    app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector(conninfo=url)).open()
    app.schema_manager.apply_schema()
    return app


def work(url, handler, **options):
    async def main():
        app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))
        app.task(name="noop")(handler)
        async with app.open_async():
            await app.run_worker_async(delete_jobs="always", **options)

    uvloop.run(main())


def enqueue_one(url):
    with producer(url) as app, Stopwatch(SINGLES // 3) as watch:
        job = app.configure_task("noop")
        for _ in range(SINGLES // 3):
            job.defer(**PAYLOAD)
    return watch.rate


def enqueue_batch(url):
    with producer(url) as app, Stopwatch(BATCH * BATCHES // 4) as watch:
        for _ in range(BATCHES // 4):
            app.configure_task("noop").batch_defer(*[PAYLOAD] * BATCH)
    return watch.rate


def drain(url):
    """A fortieth of the others' jobs, to keep the run short."""
    count, tally = DRAINED // 40, Tally()
    with producer(url) as app:
        app.configure_task("noop").batch_defer(*[PAYLOAD] * count)

    async def noop(**_):
        tally()

    work(url, noop, wait=False, concurrency=10)
    return tally.rate(count)


def answer_pings(url, pipe):
    async def ping(sent):
        pipe.send(time.monotonic() - sent)

    work(url, ping)


def latency(url):
    with producer(url) as app, child(answer_pings, url) as pipe:
        return median_latency_ms(lambda now: app.configure_task("noop").defer(sent=now), pipe)
