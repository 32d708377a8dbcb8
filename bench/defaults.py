"""Times a library with no option set, and its worker started by its own command.

A worker may have several processes, so each handler appends the time to a file.
"""

import functools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from contextlib import contextmanager

from bench.workload import PAYLOAD, PINGS, SINGLES, Stopwatch, Tally
from tests.support.waiting import wait_until

_TIMES = "BENCH_TIMES"
_WARM_UP = 5


@functools.cache
def _times_file():
    return os.open(os.environ[_TIMES], os.O_WRONLY | os.O_APPEND)


def noop(user, action, note):
    os.write(_times_file(), array("d", [time.monotonic()]))


@contextmanager
def _worker(arguments):
    """Runs `python -m ARGUMENTS`. Yields a function that waits for a number of handlers, and returns their times."""
    with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryFile("w+") as log:
        times = array("d")

        def have_run(count):
            if worker.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"the worker has exited:\n{log.read()}")
            times.frombytes(file.read())
            return len(times) >= count

        def wait_for(count):
            wait_until(lambda: have_run(count), 120, interval=0.02)
            return times

        command, environment = [sys.executable, "-m", *arguments], {**os.environ, _TIMES: file.name}
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as worker:
            try:
                yield wait_for
            finally:
                worker.terminate()


def enqueue_one(send):
    send(**PAYLOAD)  # this one connects
    with Stopwatch(SINGLES) as watch:
        for _ in range(SINGLES):
            send(**PAYLOAD)
    return watch.rate


def drain(arguments, count):
    """The caller has enqueued the jobs."""
    tally = Tally()
    with _worker(arguments) as wait_for:
        tally.times += wait_for(count)
    return tally.rate(count)


def latency(arguments, send):
    latencies, pauses = [], random.Random(0)
    with _worker(arguments) as wait_for:
        for number in range(_WARM_UP + PINGS):
            sent = time.monotonic()
            send(**PAYLOAD)
            time.sleep(pauses.uniform(0.015, 0.03))
            latencies.append(wait_for(number + 1)[number] - sent)
    return statistics.median(latencies[_WARM_UP:]) * 1000
