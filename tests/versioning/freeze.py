"""Makes the dumps of a new schema revision: `python -m tests.versioning.freeze`. A released dump is never remade."""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import alkstore
from alkstore.testing import ManualClock
from alkstore_domain.monitoring.records import OutcomeCounts, WorkerRecord
from alkstore_domain.units import to_micros
from tests.support.postgres import Cluster, find_binaries

DUMPS = Path(__file__).with_name("dumps")
FROZEN_AT = datetime(2030, 1, 1, tzinfo=UTC)
SCHEMA = "frozen_schema"


def populate(store):
    jobs = store.queue("jobs", max_attempts=4, backoff_base_s=2, done_retention_s=3600, dead_letter_retention_s=7200)
    jobs.enqueue_many(["done", "dead", "retried", "processing"])
    done, dead, retried, _ = jobs.claim_batch(4, worker_id="w")
    done.ack({"big": 2**70})
    dead.fail("it broke")
    retried.retry("not yet", delay=60)
    jobs.enqueue({"text": "naïve \0 \ud800 😀"}, priority=7, unique_key="once", expires=900)

    keyed = store.queue("keyed")
    cancelled, *_ = keyed.enqueue_many(["cancelled", "parked"], concurrency_key="k")
    keyed.claim_batch(2)
    keyed.cancel(cancelled)

    store.queue("gated").pause()
    store.queue("gated").throttle(3, 60, burst=2)
    store.rate_delay("partner", 1, 60)
    store.outbox("hooks").enqueue("message")

    events = store.stream("events")
    events.publish_many(["trimmed", "kept"], key="k")
    events.trim_to(1)
    events.save_offset("totals", 2)
    with store.transaction() as tx:
        events.publish("staged", tx=tx)

    store.notify("channel", "old")
    store.try_lock("lock", 120)
    store.schedule("nightly", "0 3 * * *", jobs, "fired", tz="Europe/Berlin", catch_up=2, priority=1, expires=600)
    store.schedule("paused", "@every 5m", "jobs")
    store.pause_schedule("paused")

    workers = store._ports.workers
    store._runtime.run(workers.heartbeat(WorkerRecord("w", "host", 1, 10, ["jobs"], ["task"], [4])))
    store._runtime.run(workers.add_counts(to_micros(FROZEN_AT), {"jobs": OutcomeCounts(1, 1, 1)}))
    jobs.cancel(jobs.enqueue("the newest, whose id must not return"))


def freeze_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        with alkstore.open(path := Path(folder) / "frozen.db", clock=ManualClock(FROZEN_AT)) as store:
            populate(store)
        with closing(sqlite3.connect(path)) as connection:
            (revision,) = connection.execute("SELECT revision FROM __alkstore_meta").fetchone()
            return revision, "".join(f"{line}\n" for line in connection.iterdump())


def freeze_postgres():
    with Cluster() as cluster:
        with alkstore.open(cluster.url, schema=SCHEMA, clock=ManualClock(FROZEN_AT)) as store:
            populate(store)
        command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", f"--schema={SCHEMA}", cluster.url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\", "SET ")))


if __name__ == "__main__":
    revision, dump = freeze_sqlite()
    for engine, text in (("sqlite", dump), ("postgres", freeze_postgres())):
        with (DUMPS / f"{engine}-{revision}.sql").open("x", encoding="utf-8") as file:
            file.write(text)
