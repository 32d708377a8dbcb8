"""A worker that serves many queues, and the wait for a job that its ack deletes."""

import random
import statistics
import threading
import time

import alkstore
from bench.contenders.alkstore import make_app
from bench.workload import PAYLOAD, Tally, child
from tests.support.waiting import in_background

_COUNTS = (100, 1000)
_JOBS = 2000
_IDLE_S = 1.5
_PINGS = 5


def _serving(url, count):
    """An app with a task in each of `count` queues, the first queue's task, and its tally."""
    app, task = make_app(url, tally := Tally(), queue="q0", done_retention_s=0)
    for number in range(1, count):
        app.task(name=f"idle{number}", queue=f"q{number}")(lambda: None)
    return app, task, tally


def _drain(url, count):
    app, task, tally = _serving(url, count)
    task.enqueue_many([PAYLOAD] * _JOBS)
    app.run_worker(burst=True)
    app.close()
    return tally.rate(_JOBS)


def one_busy(url, counts, rounds):
    """For each count, the drain of one queue among so many, over that queue's alone. They take turns."""
    turns = [[_drain(url, count) for count in (1, *counts)] for _ in range(rounds)]
    return [[rates[place] / rates[0] for rates in turns] for place in range(1, len(counts) + 1)]


def idle(url, count, rounds):
    """The percentage of a core that the worker's process uses."""
    app, task, tally = _serving(url, count)
    task.enqueue_many([PAYLOAD])
    stop, shares = threading.Event(), []
    worker = in_background(app.run_worker, stop=stop)
    while not tally.times:
        time.sleep(0.1)
    time.sleep(_IDLE_S)
    for _ in range(rounds):
        before = time.process_time()
        time.sleep(_IDLE_S)
        shares.append((time.process_time() - before) / _IDLE_S * 100)
    stop.set()
    worker.result()
    app.close()
    return shares


def _ack_on_request(url, pipe):
    pauses = random.Random(0)
    with alkstore.open(url, synchronous="normal") as store:
        while True:
            claim = store.queue(pipe.recv()).claim()
            pipe.send("claimed")
            time.sleep(pauses.uniform(0.05, 0.08))
            began = time.monotonic()
            claim.ack()
            pipe.send(began)


def _result_latency_s(queue, pipe):
    job_id = queue.enqueue(PAYLOAD)
    pipe.send(queue.name)
    pipe.recv()
    try:
        queue.wait_result(job_id, timeout=60)
    except alkstore.JobNotFound:
        assert queue.name == "deleted"
    return time.monotonic() - pipe.recv()


def deleted_result(url, rounds):
    """From an ack that deletes the job to the end of `wait_result`, over the same for an ack that keeps it."""
    with alkstore.open(url, synchronous="normal") as store, child(_ack_on_request, url) as pipe:

        def latency_s(queue):
            return statistics.median(_result_latency_s(queue, pipe) for _ in range(_PINGS))

        deleted, kept = store.queue("deleted"), store.queue("kept", done_retention_s=60)
        return [latency_s(deleted) / latency_s(kept) for _ in range(rounds)]


def rows(url, rounds):
    """The figures of each round, by the name of their row."""
    among = dict(zip(_COUNTS, one_busy(url, _COUNTS, rounds), strict=True))
    return {
        **{f"One busy queue among {count:,}, to that queue alone": ratios for count, ratios in among.items()},
        f"An idle worker with {_COUNTS[-1]:,} queues, % of a core": idle(url, _COUNTS[-1], rounds),
        "Ack to `wait_result`, p50: a deleted job, to a kept one": deleted_result(url, rounds),
    }
