"""How long `stats`, each page, searches and a bulk change take with many jobs.

Run `python -m bench.operating` with the dev extra.
"""

import argparse
import logging
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import psycopg

import alkstore
from alkstore_app.admin import Admin
from alkstore_app.api.store import runtime_of
from alkstore_domain.jobs.search import job_filter
from bench.workload import PAYLOAD
from tests.support.postgres import Cluster
from tests.support.waiting import wait_until

BUDGET_S = 0.8
SEARCHES = {
    "every job": {},
    "dead jobs": {"state": "dead"},
    "a task's dead jobs": {"state": "dead", "task": "charge"},
    "the oldest dead job, by an argument": {"state": "dead", "args": {"order": 0}},
    "the oldest job, by an argument": {"args": {"order": -1}},
    "the oldest job, by text": {"text": "Zoë"},
    "a task that no job has": {"task": "absent"},
    "an error that no job has": {"error_type": "KeyError"},
}
PAGES = (
    "/",
    *(f"/queue?name={name}&state={state}" for name in ("big", "small") for state in alkstore.JobState),
    "/job?id=1",
    *("/jobs", "/jobs?state=dead&task=charge", "/jobs?q=absent", "/dead", "/tasks"),
    *("/streams", "/schedules", "/locks", "/workers", "/metrics", "/health"),
)


def fill(url, jobs):
    """The pending jobs and the small queue come last, where a scan by id finds them latest."""
    step = jobs // 100
    with alkstore.open(url, synchronous="normal") as store:
        queue = store.queue("big", max_attempts=1, done_retention_s=86_400, visibility_timeout_s=86_400)

        def add(percent, **options):
            for _ in range(percent):
                queue.enqueue_many([PAYLOAD] * step, **options)

        queue.enqueue({"order": -1, "to": "Zoë"})
        add(30)
        while claims := queue.claim_batch(step):
            queue.ack_batch(claims)
        queue.enqueue_many(({"task": "charge", "kwargs": {"order": n}} for n in range(10 * step)), expires=0)
        while queue.stats().ready:
            store.maintain()
        add(1)
        queue.claim_batch(step)
        add(20, delay=86_400)
        add(39)
        store.queue("small").enqueue(PAYLOAD)
        print(queue.stats())


def seconds(call):
    """The median of five, and the slowest."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return f"{median(times):.3f} s, at most {max(times):.3f} s"


def wait_for_autovacuum(url):
    with psycopg.connect(url, autocommit=True) as connection:
        query = "SELECT n_dead_tup + n_ins_since_vacuum < 5000 FROM pg_stat_user_tables WHERE relname = 'jobs'"
        wait_until(lambda: connection.execute(query).fetchone()[0], 300, interval=1)


def measure_searches(url):
    with alkstore.open(url) as store:
        for name, filters in SEARCHES.items():
            search = partial(Admin(store).search, job_filter(**filters).unwrap(), budget_s=BUDGET_S)
            page = search()
            ending = "reached the end" if page.reached_end else "offers more"
            print(f"{name}: {seconds(search)}; found {len(page.jobs)}, looked at {page.looked_at:,}, {ending}")


def measure_requeue(url):
    """A transaction's time, from before it asks for a connection until its commit, bounds the time of its locks."""
    transactions = []

    def timed(run, op):
        began = time.perf_counter()
        try:
            return run(op)
        finally:
            if op.__name__ == "_edit_matches":
                transactions.append(time.perf_counter() - began)

    with alkstore.open(url) as store:
        runner = runtime_of(store).runner
        runner.run = partial(timed, runner.run)
        began = time.perf_counter()
        requeued = store.find_jobs(state="dead", task="charge").requeue()
        print(f"requeued {requeued:,} in {time.perf_counter() - began:.1f} s and {len(transactions):,} transactions")
        print(f"a transaction takes {median(transactions) * 1000:.0f} ms, at most {max(transactions) * 1000:.0f} ms")


def measure(url):
    measure_searches(url)
    command = [sys.executable, "-m", "alkstore", "--url", url]
    for argument in ("--version", "stats"):
        print(argument, seconds(partial(subprocess.run, [*command, argument], check=True, capture_output=True)))
    with subprocess.Popen([*command, "dashboard", "--port=0"], stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            with httpx.Client(base_url=dashboard.stdout.readline().split()[-1], timeout=60, trust_env=False) as client:
                for page in PAGES:
                    print(page, seconds(lambda page=page: client.get(page).raise_for_status()))
            print("peak memory", re.search(r"VmHWM:\s*(.*)", Path(f"/proc/{dashboard.pid}/status").read_text())[1])
        finally:
            dashboard.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000, help="a tenth of them are dead, and are requeued")
    parser.add_argument("--engine", choices=("sqlite", "postgres"), help="default: both")
    arguments = parser.parse_args()
    if arguments.jobs < 100:
        parser.error("--jobs must be at least 100")
    logging.disable()  # each job that `fill` lets expire would be logged
    if arguments.engine != "postgres":
        print("SQLite")
        with tempfile.TemporaryDirectory() as folder:
            fill(url := f"{folder}/bench.db", arguments.jobs)
            measure(url)
            measure_requeue(url)
    if arguments.engine != "sqlite":
        print("Postgres")
        with Cluster(durable=True) as cluster:
            fill(cluster.url, arguments.jobs)
            measure(cluster.url)
            print("Once autovacuum has caught up")
            wait_for_autovacuum(cluster.url)
            measure(cluster.url)
            measure_requeue(cluster.url)


if __name__ == "__main__":
    main()
