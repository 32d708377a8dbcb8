"""Claims, `stats` and the dashboard, behind millions of done jobs. One load serves them all."""

import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import closing
from functools import partial
from statistics import median

import psycopg

from alkstore_app.admin import Admin
from bench.solo import _claim_ratios, _fill, _two_stores
from bench.workload import PAYLOAD
from tests.support.done_jobs import copy_job

_LIVE = 20


def measure(url, count, rounds):
    """The ratios of claim + ack to the same in a store of 1,000 jobs, and seconds for the rest."""
    with _two_stores(url) as (store, _):
        queue = store.queue("q", done_retention_s=86_400, visibility_timeout_s=86_400)
        done = queue.enqueue(PAYLOAD)
        assert queue.claim().ack()
        # Less than a page of each, and older than the done jobs, so a walk from the newest job would pass them all.
        _fill(queue, _LIVE, delay=86_400)
        _fill(queue, _LIVE)
        assert len(queue.claim_batch(_LIVE)) == _LIVE
    began = time.perf_counter()
    (_load_postgres if "://" in url else _load_sqlite)(url, done, count - 1)
    figures = {"load": time.perf_counter() - began}
    with _two_stores(url) as (store, plain):
        assert store.queue("q").stats().done == count
        figures["stats"] = _seconds(Admin(store).queues, rounds)
        figures["exact stats"] = _seconds(store.queues, rounds)
        figures |= _pages(url, rounds)
        return figures | {"claims": _claim_ratios(store, plain, rounds)}


def _load(connection, prefix, job_id, copies):
    copy_job(connection, f"{prefix}jobs", job_id, copies)
    # A worker's maintenance would have looked at each job as it came.
    connection.execute(f"UPDATE {prefix}meta SET examined_through = (SELECT max(id) FROM {prefix}jobs)")


def _load_sqlite(path, job_id, copies):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        _load(connection, "__alkstore_", job_id, copies)
        connection.execute("PRAGMA journal_mode = WAL")


def _load_postgres(url, job_id, copies):
    with psycopg.connect(url, autocommit=True) as connection:
        _load(connection, "alkstore.", job_id, copies)
        # Autovacuum and the checkpointer would otherwise do this during the measurements.
        connection.execute("VACUUM ANALYZE alkstore.jobs")
        connection.execute("CHECKPOINT")


def _pages(url, rounds):
    command = [sys.executable, "-m", "alkstore", "--url", url, "dashboard", "--port=0"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            address = dashboard.stdout.readline().split()[-1].rstrip("/")

            def visit(state):
                with opener.open(f"{address}/queue?name=q&state={state}", timeout=60) as response:
                    page = response.read().decode()
                # A search that ran out of time would answer quickly too, without the jobs.
                assert page.count("/job?id=") >= _LIVE

            return {state: _seconds(partial(visit, state), rounds) for state in ("pending", "processing")}
        finally:
            dashboard.kill()


def _seconds(call, rounds):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return median(times)
