"""Claims on Postgres while an old snapshot keeps the index entries of the jobs that have passed."""

from contextlib import contextmanager

import psycopg

import alkstore
from bench.contenders.alkstore import claim_and_ack
from bench.workload import BATCH, PAYLOAD

# Each turn is long enough to include its share of the scans from the start.
_TURN_S = 2.0
_STEP = 20


@contextmanager
def _second_database(url):
    """A snapshot holds back vacuum in its own database alone, so the store to compare with is in another."""
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE bench_plain")
        try:
            yield url.rpartition("/")[0] + "/bench_plain"
        finally:
            admin.execute("DROP DATABASE bench_plain WITH (FORCE)")


def _rate(queue):
    """Claim + ack, in jobs a second. The queue never runs dry."""
    jobs, seconds = 0, 0.0
    while seconds < _TURN_S:
        queue.enqueue_many([PAYLOAD] * _STEP)
        seconds += _STEP / claim_and_ack(queue, _STEP)
        jobs += _STEP
    return jobs / seconds


def claims(url, count, rounds):
    """Claim + ack once `count` jobs have passed, over the same with no snapshot. The stores take turns."""
    with (
        _second_database(url) as plain_url,
        alkstore.open(plain_url) as plain,
        alkstore.open(url) as exact,
        alkstore.open(url, exact_order=False) as inexact,
        psycopg.connect(url) as reader,
    ):
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("SELECT 1")
        queue = inexact.queue("q")
        for _ in range(count // BATCH):
            queue.enqueue_many([PAYLOAD] * BATCH)
            assert queue.ack_batch(queue.claim_batch(BATCH)) == BATCH
        for store in (plain, inexact):
            store.queue("q").enqueue_many([PAYLOAD] * BATCH)
        ratios = {"exact_order=True": [], "exact_order=False": []}
        for _ in range(rounds):
            plain.maintain()  # as a worker would
            usual = _rate(plain.queue("q"))
            ratios["exact_order=True"].append(_rate(exact.queue("q")) / usual)
            ratios["exact_order=False"].append(_rate(queue) / usual)
        return ratios
