"""Apart from the rest of alkstore's work, which `--against` can also run on 1.0.0."""

import threading
import time

import alkstore
from bench.contenders.alkstore import TUNED_CONCURRENCY, work
from bench.workload import PAYLOAD, Stopwatch, child, median_signal_ms

# What one side times before the other has its turn.
_TURN = 400


def make_app(url):
    return alkstore.App(url, synchronous="normal")


def echo(payload):
    return payload


async def aecho(payload):
    return payload


def take_steps(count):
    job = alkstore.current_job()
    with Stopwatch(count) as watch:
        for _ in range(count):
            assert job.step("echo", echo, PAYLOAD) == PAYLOAD
    return watch.rate


async def atake_steps(count):
    job = alkstore.current_job()
    for _ in range(count):
        assert await job.astep("echo", aecho, PAYLOAD) == PAYLOAD
    return count


def five_steps(url, count):
    app = make_app(url)
    task = app.task(name="steps")(atake_steps)
    for size in (5, count):
        with Stopwatch(size) as watch:
            runs = task.enqueue_many([{"count": 5}] * size)
            work(app, burst=True, concurrency=TUNED_CONCURRENCY)
    assert all(run.result(timeout=0) for run in runs)
    return watch.rate


def many_steps(url, count):
    app = make_app(url)
    runs = app.task(name="steps")(take_steps).enqueue_many([{"count": 5}, {"count": count}])
    work(app, burst=True, concurrency=1)
    return runs[-1].result(timeout=0)


def steps_to_enqueues(url, rounds):
    """Steps a second, over single enqueues a second. The two take turns in one workflow."""
    app = make_app(url)

    @app.task(name="turns")
    def turns():
        queue, ratios = app.store.queue("q"), []
        for _ in range(rounds):
            with Stopwatch(_TURN) as enqueues:
                for _ in range(_TURN):
                    queue.enqueue(PAYLOAD)
            ratios.append(take_steps(_TURN) / enqueues.rate)
        return ratios

    run = turns.enqueue()
    work(app, burst=True)
    return run.result(timeout=0)


def fan_out(url, count):
    app, began = make_app(url), {}
    leaf = app.task(name="leaf")(aecho)

    @app.task(name="parent")
    async def parent(size):
        job = alkstore.current_job()
        began.setdefault(size, time.perf_counter())  # a replay keeps the first time
        children = await job.aspawn("fan out", leaf, [{"payload": PAYLOAD}] * size)
        assert await job.ajoin("join", children) == [PAYLOAD] * size
        return size / (time.perf_counter() - began[size])

    for size in (5, count):
        run = parent.enqueue(size)
        work(app, burst=True, concurrency=TUNED_CONCURRENCY)
    return run.result(timeout=0)


def answer_signals(url, pipe):
    app = make_app(url)

    @app.task(name="wait")
    def wait():
        sent = alkstore.current_job().receive("ping")
        pipe.send(time.monotonic() - sent)

    pipe.send("ready")
    work(app, stop=threading.Event())


def signal_latency(url, pings):
    app = make_app(url)
    wait = app.task(name="wait")(lambda: None)
    app.open()
    with child(answer_signals, url) as pipe:
        pipe.recv()
        return median_signal_ms(lambda run, now: run.send("ping", now), wait.enqueue, pipe, pings)
