"""What every contender is given, and how it is timed."""

import json
import multiprocessing
import random
import statistics
import time
from contextlib import contextmanager

PAYLOAD = {"user": 123456, "action": "confirm", "note": "x" * 56}
TEXT = json.dumps(PAYLOAD, separators=(",", ":"))
assert len(TEXT) == 100, len(TEXT)

SINGLES = 1500
BATCH, BATCHES = 1000, 20
DRAINED = 20_000
DRAINED_AT_DEFAULTS = 3000
PINGS = 50

SPAWN = multiprocessing.get_context("spawn")


class Stopwatch:
    """`with Stopwatch(n) as watch:` then `watch.rate` is n a second."""

    def __init__(self, count):
        self._count = count

    def __enter__(self):
        self._began = time.perf_counter()
        return self

    def __exit__(self, *_):
        self.rate = self._count / (time.perf_counter() - self._began)


class Tally:
    """Handlers call it. The rate is from the first call to the last, so it leaves out a worker's start and stop."""

    def __init__(self):
        self.times = []

    def __call__(self):
        self.times.append(time.monotonic())

    def rate(self, expected):
        assert len(self.times) == expected, f"{len(self.times)} jobs ran, not {expected}"
        return (expected - 1) / (max(self.times) - min(self.times))


@contextmanager
def child(target, *arguments):
    """A process that runs `target(*arguments, pipe)`, and the other end of that pipe."""
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=target, args=(*arguments, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def median_latency_ms(send, pipe, pings=PINGS):
    """`send(now)` enqueues a job whose handler, in another process, answers with how long ago that was."""
    latencies, pauses = [], random.Random(0)
    for _ in range(pings + 3):
        send(time.monotonic())
        assert pipe.poll(60), "the worker did not answer"
        latencies.append(pipe.recv())
        time.sleep(pauses.uniform(0.015, 0.03))
    return statistics.median(latencies[3:]) * 1000


def median_signal_ms(send, start_run, pipe, pings):
    """Each ping has a run of its own, which is given time to reach its wait before `send(run, now)`."""
    latencies, pauses = [], random.Random(0)
    for _ in range(pings + 3):
        run = start_run()
        time.sleep(pauses.uniform(0.06, 0.08))
        send(run, time.monotonic())
        assert pipe.poll(60), "the run did not answer"
        latencies.append(pipe.recv())
    return statistics.median(latencies[3:]) * 1000
