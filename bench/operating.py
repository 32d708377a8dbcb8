"""How long `stats` and each page take with 1,000,000 jobs. Run `python -m bench.operating` with the dev extra."""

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
from bench.workload import PAYLOAD
from tests.support.postgres import Cluster
from tests.support.waiting import wait_until

STEP = 10_000
PAGES = (
    "/",
    *(f"/queue?name={name}&state={state}" for name in ("big", "small") for state in alkstore.JobState),
    "/job?id=1",
    *("/streams", "/schedules", "/locks", "/workers", "/metrics", "/health"),
)


def fill(url):
    """The pending jobs and the small queue come last, where a scan by id finds them latest."""
    with alkstore.open(url, synchronous="normal") as store:
        queue = store.queue("big", max_attempts=1, done_retention_s=86_400, visibility_timeout_s=86_400)

        def add(count, **options):
            for _ in range(count // STEP):
                queue.enqueue_many([PAYLOAD] * STEP, **options)

        add(300_000)
        while claims := queue.claim_batch(STEP):
            queue.ack_batch(claims)
        add(90_000, expires=0)
        while queue.stats().ready:
            store.maintain()
        add(STEP)
        queue.claim_batch(STEP)
        add(200_000, delay=86_400)
        add(400_000)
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


def measure(url):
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(url := f"{folder}/bench.db")
        measure(url)
    with Cluster(durable=True) as cluster:
        fill(cluster.url)
        measure(cluster.url)
        print("Once autovacuum has caught up")
        wait_for_autovacuum(cluster.url)
        measure(cluster.url)
