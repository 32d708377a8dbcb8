import asyncio
import threading
import time

import alkstore
from bench.workload import (
    BATCH,
    BATCHES,
    DRAINED,
    DRAINED_AT_DEFAULTS,
    PAYLOAD,
    SINGLES,
    Stopwatch,
    Tally,
    child,
    median_latency_ms,
)

TUNED_CONCURRENCY = 500


def enqueue_one(url, synchronous="normal"):
    with alkstore.open(url, synchronous=synchronous) as store:
        queue = store.queue("q")
        with Stopwatch(SINGLES) as watch:
            for _ in range(SINGLES):
                queue.enqueue(PAYLOAD)
    return watch.rate


def enqueue_batch(url):
    with alkstore.open(url, synchronous="normal") as store:
        queue = store.queue("q")
        with Stopwatch(BATCH * BATCHES) as watch:
            for _ in range(BATCHES):
                queue.enqueue_many([PAYLOAD] * BATCH)
    return watch.rate


def claim_and_ack(queue, count):
    with Stopwatch(count) as watch:
        for _ in range(count):
            claim = queue.claim()
            assert claim.payload
            assert claim.ack()
    return watch.rate


def claim_one(url, synchronous="normal"):
    with alkstore.open(url, synchronous=synchronous) as store:
        queue = store.queue("q")
        queue.enqueue_many([PAYLOAD] * SINGLES)
        return claim_and_ack(queue, SINGLES)


def claim_hundred(url):
    with alkstore.open(url, synchronous="normal") as store:
        queue = store.queue("q")
        queue.enqueue_many([PAYLOAD] * DRAINED)
        with Stopwatch(DRAINED) as watch:
            for _ in range(DRAINED // 100):
                claims = queue.claim_batch(100)
                assert all(claim.payload for claim in claims)
                assert queue.ack_batch(claims) == 100
    return watch.rate


def make_app(url, tally, *, handler="async", synchronous="normal", **options):
    app = alkstore.App(url, synchronous=synchronous)

    def on_a_thread(user, action, note):
        tally()

    async def on_the_loop(user, action, note):
        tally()

    return app, app.task(name="noop", **options)(on_the_loop if handler == "async" else on_a_thread)


def work(app, **options):
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(app.arun_worker(**options))


def drain(url, synchronous="normal"):
    app, task = make_app(url, tally := Tally(), synchronous=synchronous, done_retention_s=0)
    task.enqueue_many([PAYLOAD] * DRAINED)
    work(app, burst=True, concurrency=TUNED_CONCURRENCY)
    app.close()
    return tally.rate(DRAINED)


def drain_at_defaults(url, handler):
    app, task = make_app(url, tally := Tally(), handler=handler, synchronous="full")
    task.enqueue_many([PAYLOAD] * DRAINED_AT_DEFAULTS)
    app.run_worker(burst=True)
    app.close()
    return tally.rate(DRAINED_AT_DEFAULTS)


def answer_pings(url, pipe):
    app = alkstore.App(url, synchronous="normal")

    @app.task(name="ping", done_retention_s=0)
    async def ping(sent):
        pipe.send(time.monotonic() - sent)

    work(app, stop=threading.Event())


def latency(url):
    app = alkstore.App(url, synchronous="normal")
    ping = app.task(name="ping", done_retention_s=0)(lambda sent: None)
    app.open()
    with child(answer_pings, url) as pipe:
        return median_latency_ms(ping.enqueue, pipe)


def answer_claims(url, pipe):
    with alkstore.open(url) as store:
        for claim in store.queue("q").claims():
            sent = claim.payload
            pipe.send(time.monotonic() - sent)
            claim.ack()


def claims_latency(url):
    with alkstore.open(url) as store, child(answer_claims, url) as pipe:
        return median_latency_ms(store.queue("q").enqueue, pipe)
