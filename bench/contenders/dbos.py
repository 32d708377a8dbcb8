"""DBOS runs workflows in the process that starts them, which is faster than through its queues."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import sqlalchemy
from dbos import DBOS, DBOSClient

from bench.workload import PAYLOAD, Stopwatch, child, median_signal_ms

# The shortest that DBOS allows. It polls for messages on SQLite, and is notified on Postgres.
SHORTEST_POLL_S = 0.001
POSTGRES_THREADS = 4


def make_engine(url):
    """Unlike DBOS's own engine, this one does not ping before each use, and on SQLite has WAL and NORMAL."""
    if "://" in url:
        return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_size=20)
    with closing(sqlite3.connect(url)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")

    def connect():
        connection = sqlite3.connect(url, timeout=30, isolation_level="IMMEDIATE", check_same_thread=False)
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        return connection

    return sqlalchemy.create_engine(f"sqlite:///{url}", creator=connect, pool_size=20)


def database(url):
    return {
        "system_database_url": url if "://" in url else f"sqlite:///{url}",
        "system_database_engine": make_engine(url),
    }


@contextmanager
def launched(url, **config):
    DBOS(config={"name": "bench", "log_level": "WARNING", **database(url), **config})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def threads(url):
    """SQLite has one writer, so more threads would only wait for it."""
    return POSTGRES_THREADS if "://" in url else 1


@DBOS.step()
def echo(payload):
    return payload


@DBOS.workflow()
def take_steps(count):
    with Stopwatch(count) as watch:
        for _ in range(count):
            assert echo(PAYLOAD) == PAYLOAD
    return watch.rate


@DBOS.workflow()
def leaf(payload):
    return payload


@DBOS.workflow()
def parent(count):
    with Stopwatch(count) as watch:
        children = [DBOS.start_workflow(leaf, PAYLOAD) for _ in range(count)]
        assert [each.get_result() for each in children] == [PAYLOAD] * count
    return watch.rate


def five_steps(url, count):
    """A twentieth of alkstore's count, as in `many_steps`, to keep the run short."""
    with launched(url), ThreadPoolExecutor(threads(url)) as pool:
        for size in (5, count // 20):
            with Stopwatch(size) as watch:
                assert all(pool.map(take_steps, [5] * size))
    return watch.rate


def many_steps(url, count):
    with launched(url):
        take_steps(5)
        return take_steps(count // 20)


def fan_out(url, count):
    with launched(url, max_executor_threads=threads(url)):
        parent(5)
        return parent(count)


def answer_signals(url, pipe):
    @DBOS.workflow()
    def wait():
        sent = DBOS.recv("ping")
        return time.monotonic() - sent

    with launched(url, notification_listener_polling_interval_sec=SHORTEST_POLL_S):
        while True:
            pipe.send((run := DBOS.start_workflow(wait)).workflow_id)
            pipe.send(run.get_result())


def signal_latency(url, pings):
    with child(answer_signals, url) as pipe:
        assert pipe.poll(60), "DBOS did not create its tables"
        client = DBOSClient(**database(url))
        return median_signal_ms(lambda run, now: client.send(run, now, "ping"), pipe.recv, pipe, pings)
