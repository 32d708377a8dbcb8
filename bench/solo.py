"""What is measured of alkstore alone."""

import itertools
import multiprocessing
import os
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import psutil

import alkstore
from bench.contenders.alkstore import TUNED_CONCURRENCY, claim_and_ack, make_app, work
from bench.workload import BATCH, BATCHES, DRAINED, PAYLOAD, SINGLES, Stopwatch, Tally, child
from tests.support.waiting import wait_until

_FILL = 20_000
_MIN_BACKLOG = 1000
# The jobs that one side times before the other has its turn.
_TURN = 400
_FORK = multiprocessing.get_context("fork")

idle_app = alkstore.App()


def _fill(queue, count, **options):
    for start in range(0, count, _FILL):
        queue.enqueue_many([PAYLOAD] * min(_FILL, count - start), **options)


@contextmanager
def _two_stores(url):
    """The store that is measured, and a plain one to compare it with."""
    elsewhere = {"schema": "plain"} if "://" in url else {}
    with (
        alkstore.open(url, synchronous="normal") as store,
        alkstore.open(url if elsewhere else f"{url}.plain", synchronous="normal", **elsewhere) as plain,
    ):
        yield store, plain


def behind(url, crowd, count, rounds):
    """Claim + ack beside a crowd, over the same in a store of 1,000 jobs."""
    with _two_stores(url) as (store, plain):
        kept = store.queue("q", visibility_timeout_s=86_400)
        _fill(kept, count, **({"delay": 86_400} if crowd == "delayed" else {}))
        while crowd == "running" and kept.claim_batch(_FILL):
            pass
        return _claim_ratios(store, plain, rounds)


def _claim_ratios(store, plain, rounds):
    """The two take turns."""
    ratios = []
    for _ in range(rounds):
        rates = []
        for each in (store, plain):
            each.maintain()
            _fill(each.queue("q"), 1000, priority=1)
            rates.append(claim_and_ack(each.queue("q"), 1000))
        ratios.append(rates[0] / rates[1])
    return ratios


def sleeping(url, count, rounds):
    """What `count` runs add to the worker that put them to sleep, and claim + ack in their queue, as in `behind`."""
    app, process, stop = alkstore.App(url, synchronous="normal"), psutil.Process(), threading.Event()
    started = threading.Semaphore(0)

    @app.task(name="nap", queue="q")
    def nap(user, action, note):
        started.release()
        alkstore.current_job().sleep("nap", 86_400)

    def put_to_sleep(runs):
        for first in range(0, runs, BATCH):
            for _ in nap.enqueue_many([PAYLOAD] * min(BATCH, runs - first)):
                assert started.acquire(timeout=60)
        wait_until(lambda: not app.store.queue("q").stats().processing)
        return process.num_threads(), process.memory_info().rss / 1e6

    app.open()
    worker = threading.Thread(target=work, args=(app,), kwargs={"stop": stop})
    worker.start()
    try:
        before, after = put_to_sleep(BATCH), put_to_sleep(count)  # the first batch starts the worker's threads
    finally:
        stop.set()
        worker.join()
    assert app.store.queue("q").stats().waiting == BATCH + count
    app.close()
    with _two_stores(url) as stores:
        return {"threads": after[0] - before[0], "MB": after[1] - before[1], "claims": _claim_ratios(*stores, rounds)}


def _cycle(queue, keys, by):
    """Jobs a second through enqueue, claim and ack. Each job is enqueued alone, with the next of `keys`."""
    with Stopwatch(_TURN) as watch:
        for _ in range(_TURN // by):
            for options in itertools.islice(keys, by):
                queue.enqueue(PAYLOAD, **options)
            if by == 1:
                assert queue.claim().ack()
            else:
                assert queue.ack_batch(queue.claim_batch(by)) == by
    return watch.rate


def keyed(url, option, count, sizes, rounds):
    """The cycle over `count` keys, each with a job waiting, as a share of the plain cycle. The two take turns.

    There is a list of ratios for each size of claim. With the option "behind", the jobs have no key, and
    `count` others wait on one order key.
    """
    with _two_stores(url) as (store, plain):
        queue, no_keys = store.queue("q", visibility_timeout_s=86_400), itertools.repeat({})
        if option == "behind":
            _fill(queue, count + 1, order_key="one")
            assert queue.claim()
            keys, backlog = no_keys, _MIN_BACKLOG
        else:
            keys = itertools.cycle([{option: f"{number:06}"} for number in range(count)])
            backlog = max(count, _MIN_BACKLOG)
        _load(store, itertools.islice(keys, backlog))
        _fill(plain.queue("q"), backlog)
        for each in (store, plain):
            each.maintain()  # as a worker would
        return [
            [_cycle(queue, keys, by) / _cycle(plain.queue("q"), no_keys, by) for _ in range(rounds)] for by in sizes
        ]


def _load(store, keys):
    queue = store.queue("q")
    while batch := list(itertools.islice(keys, BATCH)):
        with store.transaction() as tx:
            for options in batch:
                queue.enqueue(PAYLOAD, tx=tx, **options)


def _produce(url, wake_workers, gate, counts):
    with alkstore.open(url, wake_workers=wake_workers) as store:
        queue, count = store.queue("q"), 0
        queue.enqueue(PAYLOAD)
        gate.wait()
        until = time.monotonic() + 1
        while time.monotonic() < until:
            queue.enqueue(PAYLOAD)
            count += 1
    counts.put(count)


def producers(url, wake_workers):
    alkstore.open(url).close()
    gate, counts = _FORK.Barrier(16), _FORK.Queue()
    processes = [_FORK.Process(target=_produce, args=(url, wake_workers, gate, counts)) for _ in range(16)]
    for process in processes:
        process.start()
    return sum(counts.get(timeout=60) for _ in processes)


def _drain_share(url, pipe):
    app, _ = make_app(url, tally := Tally(), done_retention_s=0)
    pipe.send("ready")
    pipe.recv()
    work(app, burst=True, concurrency=TUNED_CONCURRENCY)
    pipe.send(tally.times)


def workers(url, count):
    app, task = make_app(url, tally := Tally(), done_retention_s=0)
    task.enqueue_many([PAYLOAD] * DRAINED)
    app.close()
    with ExitStack() as stack:
        pipes = [stack.enter_context(child(_drain_share, url)) for _ in range(count)]
        for pipe in pipes:
            pipe.recv()
        for pipe in pipes:
            pipe.send("go")
        for pipe in pipes:
            tally.times += pipe.recv()
    return tally.rate(DRAINED)


def stream(url, work):
    with alkstore.open(url, synchronous="normal") as store:
        events, size = store.stream("s"), 1 if work == "publish one" else BATCH
        count = SINGLES // 3 if size == 1 else BATCH * BATCHES
        with Stopwatch(count) as watch:
            for _ in range(count // size):
                events.publish_many([PAYLOAD] * size)
        if work == "read":
            with Stopwatch(count) as watch:
                assert sum(bool(event.payload) for event in events.subscribe(timeout=0)) == count
    return watch.rate


@idle_app.task(name="noop")
async def noop(user, action, note):
    pass


def footprint(url, seconds):
    """`alkstore worker` at its defaults: all of its processes' idle share of a core, and the worker's peak MB."""
    command = [sys.executable, "-m", "alkstore", "worker", "bench.solo:idle_app", "--log-level=warning"]
    with idle_app.override(url), psutil.Popen(command, env={**os.environ, "ALKSTORE_URL": url}) as supervisor:
        try:
            noop.enqueue_many([PAYLOAD] * DRAINED)[-1].result(timeout=120)
            family = [supervisor, *supervisor.children()]
            megabytes = max(process.memory_info().rss for process in family) / 1e6
            time.sleep(2)
            before = _cpu_s(family)
            time.sleep(seconds)
            return {"idle %": (_cpu_s(family) - before) / seconds * 100, "MB": megabytes}
        finally:
            supervisor.terminate()


def _cpu_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def churn(url, minutes):
    """Jobs a second in each minute, with a worker that is never short of work and deletes each job."""
    app, task = make_app(url, tally := Tally(), done_retention_s=0)
    stop, began, rates, sent, counted = threading.Event(), time.monotonic(), [], 0, 0
    worker = threading.Thread(target=work, args=(app,), kwargs={"stop": stop, "concurrency": TUNED_CONCURRENCY})
    worker.start()
    while len(rates) < minutes:
        if sent - len(tally.times) < 5 * BATCH:
            sent += len(task.enqueue_many([PAYLOAD] * BATCH))
        else:
            time.sleep(0.01)
        if time.monotonic() - began >= 60 * (len(rates) + 1):
            rates.append((len(tally.times) - counted) / 60)
            counted = len(tally.times)
    stop.set()
    worker.join()
    return rates
