import time

from huey import SqliteHuey
from huey.storage import SqliteStorage

from bench.workload import DRAINED, PAYLOAD, SINGLES, Stopwatch, Tally, child, median_latency_ms


class NormalStorage(SqliteStorage):
    """huey offers synchronous=OFF and FULL. The comparison is at NORMAL."""

    def _create_connection(self):
        connection = super()._create_connection()
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection


def make_huey(url):
    return SqliteHuey(filename=url, results=False, storage_class=NormalStorage)


def enqueue_one(url):
    task = make_huey(url).task(name="noop")(lambda **_: None)
    with Stopwatch(SINGLES) as watch:
        for _ in range(SINGLES):
            task(**PAYLOAD)
    return watch.rate


def drain(url):
    """One thread is huey's fastest for tasks that do nothing. It gets a quarter of the jobs, to keep the run short."""
    huey, tally, count = make_huey(url), Tally(), DRAINED // 4
    task = huey.task(name="noop")(lambda **_: tally())
    for _ in range(count):
        task(**PAYLOAD)
    consumer = huey.create_consumer(workers=1, periodic=False)
    consumer.start()
    while len(tally.times) < count:
        time.sleep(0.1)
    consumer.stop(graceful=True)
    return tally.rate(count)


def ping(sent):
    ping.pipe.send(time.monotonic() - sent)


def answer_pings(url, pipe):
    """huey polls. This is its default interval of 0.1 s, with the backoff turned off."""
    huey, ping.pipe = make_huey(url), pipe
    huey.task()(ping)
    huey.create_consumer(workers=1, periodic=False, backoff=1).run()


def latency(url):
    task = make_huey(url).task()(ping)
    with child(answer_pings, url) as pipe:
        return median_latency_ms(task, pipe, pings=15)
