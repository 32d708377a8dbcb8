"""Makes the dumps of a new schema revision: `python -m tests.versioning.freeze`. A released dump is never remade."""

import sqlite3
import subprocess
import tempfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import alkstore
from alkstore.testing import ManualClock
from alkstore_domain.monitoring.records import OutcomeCounts, WorkerRecord
from alkstore_domain.monitoring.task_stats import TaskCounts
from alkstore_domain.units import to_micros
from tests.support.postgres import Cluster, find_binaries

DUMPS = Path(__file__).with_name("dumps")
FROZEN_AT = datetime(2030, 1, 1, tzinfo=UTC)
SCHEMA = "frozen_schema"


class Workflow:
    """The program whose run is frozen halfway. A test finishes it with the same code."""

    def __init__(self, app):
        self.charges = charges = []

        def charge() -> int:
            charges.append(42)
            return 42

        @app.task(name="ship", queue="flows")
        def ship(days: int) -> int:
            alkstore.current_job().sleep("pack", days * 86400)
            return days

        @app.task(name="fulfil", queue="flows")
        def fulfil() -> list:
            job = alkstore.current_job()
            paid, note = job.step("charge", charge), job.receive("note")
            job.progress({"paid": paid})
            shipped = job.join("shipped", job.spawn("ship", ship, [{"days": 0}, {"days": 1}]))
            return [paid, note, shipped, job.receive("unread")]

        self.fulfil = fulfil


def populate(url, **options):
    with closing(alkstore.App(url, clock=ManualClock(FROZEN_AT), **options)) as app:
        add_revision_1(app.store)
        add_revision_2(app)
        jobs = app.store.queue("jobs")
        jobs.cancel(jobs.enqueue("the newest, whose id must not return"))


def add_revision_1(store):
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


def add_revision_2(app):
    store, run = app.store, Workflow(app).fulfil.enqueue()
    run.send("note", "fragile")
    run.send("unread", "first", key="once")
    app.drain()

    @app.task(name="refund", queue="flows", retry_delays=[60, 600], meta={"request": "r-1"})
    def refund(order: int) -> None: ...

    refund.enqueue(4711)
    # The error is never raised, since its traceback would put this checkout's path in the dump.
    store.queue("flows").claim(worker_id="w").retry(KeyError(4711))

    ordered = store.queue("ordered")
    ordered.enqueue_many(["halts", "halted"], order_key="k")
    ordered.claim(worker_id="w").fail("it broke")
    store.queue("debounced").enqueue("first edit", debounce_key="k", delay=30, max_delay=45)
    fair = store.queue("fair")
    fair.enqueue_many(["a1", "a2", "a3"], fair_key="a")
    fair.enqueue_many(["b1", "b2", "b3"], fair_key="b", fair_weight=2)
    fair.claim().ack()

    nightly = {"tz": "Europe/Berlin", "catch_up": 2, "priority": 1, "expires": 600}
    store.schedule("nightly", "0 3 * * *", store.queue("jobs", max_attempts=4), "fired", **nightly, meta={"by": "cron"})
    counts = TaskCounts(Counter(done=2, dead=1), wait=Counter({80: 3}), run=Counter({84: 3}))
    store._runtime.run(store._ports.workers.add_task_counts(to_micros(FROZEN_AT), {"refund": counts}))


def freeze_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        populate(path := Path(folder) / "frozen.db")
        with closing(sqlite3.connect(path)) as connection:
            (revision,) = connection.execute("SELECT revision FROM __alkstore_meta").fetchone()
            return revision, "".join(f"{line}\n" for line in connection.iterdump())


def freeze_postgres():
    with Cluster() as cluster:
        populate(cluster.url, schema=SCHEMA)
        command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", f"--schema={SCHEMA}", cluster.url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\", "SET ")))


if __name__ == "__main__":
    revision, dump = freeze_sqlite()
    for engine, text in (("sqlite", dump), ("postgres", freeze_postgres())):
        with (DUMPS / f"{engine}-{revision}.sql").open("x", encoding="utf-8") as file:
            file.write(text)
