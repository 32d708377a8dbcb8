"""Stages a shop with several incidents in a temporary SQLite file, and serves its dashboard until Ctrl-C.

    python -m scripts.demo                       # prints the dashboard's address
    python -m scripts.demo --screenshots docs    # renews the manual's pictures; needs Playwright and chromium

The jobs are real, and a real worker runs beside the dashboard. The charts' last hour is made up, except for the deaths.
"""

import argparse
import logging
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import alkstore
from alkstore.testing import ManualClock
from alkstore_app.api.store import runtime_of
from alkstore_domain.monitoring.records import OutcomeCounts, minute_of
from alkstore_domain.monitoring.task_stats import TaskTally
from alkstore_domain.units import MINUTE, SECOND, to_micros

app = alkstore.App()
CUSTOMERS = ["Zoë Martin", "Arash رضایی", "Li Wei", "Sam Okafor", "Inès Duval"]
# A task's queue, its attempts in a minute, and its usual run time in seconds.
TRAFFIC = {
    "shop.charge": ("payments", 120, 0.4),
    "shop.send_receipt": ("emails", 210, 0.08),
    "shop.resize": ("images", 45, 2.1),
}


@app.task(name="shop.charge", queue="payments")
def charge(order: int, cents: int, customer: str, card: str) -> None:
    pass


@app.task(name="shop.send_receipt", queue="emails")
def send_receipt(order: int, to: str) -> None:
    pass


@app.task(name="shop.resize", queue="images")
def resize(photo: str) -> None:
    time.sleep(3600)


@app.consumer("orders", name="ledger")
def ledger(event: alkstore.StreamEvent[dict[str, object]]) -> None:
    event.payload["currency"]


def raised(error: Exception) -> Exception:
    """With a traceback."""
    with suppress(Exception):
        raise error
    return error


def call(task: str, **kwargs: object) -> dict[str, object]:
    return {"task": task, "kwargs": kwargs}


def stage_dead_jobs(store: alkstore.Store, clock: ManualClock) -> None:
    payments, emails = store.queue("payments", max_attempts=3), store.queue("emails", max_attempts=1)
    for order in range(4650, 4730):
        card = f"4242-4242-4242-{order}"
        payload = call(
            "shop.charge", order=order, cents=order * 37 % 9000 + 499, customer=CUSTOMERS[order % 5], card=card
        )
        payments.enqueue(payload, meta={"request_id": f"req-{order * 7919:x}"}, unique_key=f"charge:{order}")
        last = (
            ValueError(f"card {card} was declined") if order % 9 == 0 else ConnectionError("the gateway answered 502")
        )
        for error in (TimeoutError("the gateway did not answer in 5 s"), ConnectionError("connection reset"), last):
            claim = payments.claim(worker_id="web-2:4180")
            clock.advance(timedelta(seconds=2.4))
            claim.retry(raised(error), delay=0)
        if order % 4 == 0:
            emails.enqueue(call("shop.send_receipt", order=order, to=f"customer{order}@example.com"))
            emails.claim(worker_id="web-2:4180").fail(raised(KeyError("template 'receipt_v2'")))


def declare_workflow(app: alkstore.App) -> alkstore.Task[..., str, str]:
    @app.task(name="shop.ship", queue="orders", max_attempts=1)
    def ship(order: int, parcel: int) -> str:
        if (order, parcel) == (4801, 4):
            raise LookupError("the carrier does not know this postcode")
        return f"TRK-{order}-{parcel}"

    @app.task(name="shop.fulfil", queue="orders")
    def fulfil(order: int, parcels: int) -> str:
        job = alkstore.current_job()
        job.step("reserve stock", lambda: {"warehouse": "Leipzig", "parcels": parcels})
        job.step("charge", lambda: {"charge": f"ch_{order * 7919:x}", "card": f"4242-4242-4242-{order}"})
        job.sleep("cool off", timedelta(minutes=5))
        job.progress({"stage": "awaiting approval"})
        job.receive("approval", timeout=timedelta(days=2))
        job.progress({"stage": "shipping", "parcels": parcels})
        children = job.spawn("ship", ship, [{"order": order, "parcel": parcel} for parcel in range(parcels)])
        return ", ".join(job.join("shipped", children))

    return fulfil


declare_workflow(app)


def stage_workflows(url: str, clock: ManualClock) -> int:
    """Returns the id of a run that died of a child. The others wait for approval."""
    with closing(alkstore.App(url, clock=clock)) as earlier:
        first, *_ = declare_workflow(earlier).enqueue_many({"order": n, "parcels": 12} for n in range(4801, 4807))
        for minutes in (5, 7):
            earlier.drain()
            clock.advance(timedelta(minutes=minutes))
        first.send("approval", {"by": "Inès Duval"})
        earlier.drain(raise_errors=False)
        return first.id


def stage_waiting_work(store: alkstore.Store) -> None:
    photos = [call("shop.resize", photo=f"products/{number}.jpg") for number in range(14)]
    store.queue("images").enqueue_many(photos, concurrency_key="tenant-7", concurrency_limit=3)
    store.queue("emails").enqueue_many(
        [call("shop.send_receipt", order=n, to="a@example.com") for n in range(37)], delay=9000
    )
    store.queue("reports").enqueue_many([call("shop.monthly_report", month=month) for month in (10, 11)])
    store.queue("webhooks").pause()
    store.queue("webhooks").enqueue_many([{"event": "order.paid", "order": order} for order in range(4500, 4712)])
    store.stream("orders").publish_many([{"order": n} | ({} if n == 7 else {"currency": "EUR"}) for n in range(40)])
    store.schedule("nightly report", "30 2 * * *", "reports", tz="Europe/Berlin")
    store.schedule("weekly digest", "0 9 * * 1", "emails", tz="America/New_York")
    store.pause_schedule("weekly digest")
    store.try_lock("reindex", 9000)


def stage_charts(store: alkstore.Store) -> None:
    runtime, chance = runtime_of(store), random.Random(1)
    now = minute_of(runtime.run(runtime.ports.now()))
    deaths = Counter((job.task, minute_of(to_micros(job.died_at))) for job in store.find_jobs(state="dead"))
    for ago in range(60):
        minute = now - ago * MINUTE
        for task, (queue, rate, run_s) in TRAFFIC.items():
            is_down, tally = task == "shop.charge" and 9 <= ago <= 19, TaskTally()
            attempts = int(rate * (1 + 0.3 * math.sin(ago / 7 + rate)) * chance.uniform(0.85, 1.15))
            outcomes = chance.choices(("done", "retried"), (58, 42) if is_down else (99, 1), k=attempts)
            for outcome in outcomes + ["dead"] * deaths[task, minute]:
                scale = 5 if is_down else 1
                tally.add(
                    outcome, int(chance.expovariate(20) * scale * SECOND), chance.lognormvariate(0, 0.5) * run_s * scale
                )
            counts = tally.counts()
            runtime.run(runtime.ports.workers.add_task_counts(minute, {task: counts}))
            runtime.run(runtime.ports.workers.add_counts(minute, {queue: OutcomeCounts(**counts.outcomes)}))


@contextmanager
def running(url: str, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    command, environment = [sys.executable, "-m", "alkstore", *arguments], os.environ | {"ALKSTORE_URL": url}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def take_screenshots(address: str, folder: Path, run_id: int) -> None:
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 300})
        page.goto(f"{address}streams")
        page.get_by_text("failing").wait_for()  # the worker has started
        paths = {"": "", "-dead": "dead", "-job": "job?id=2", "-run": f"job?id={run_id}"}
        for suffix, path in paths.items():
            page.goto(address + path)
            # A traceback would show this machine's paths.
            page.locator("details").evaluate_all("all => all.forEach(details => details.open = false)")
            page.screenshot(path=folder / f"dashboard{suffix}.png", full_page=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", default="0")
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    logging.disable()  # the staged failures are not news
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, as on Ctrl-C
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes, suppress(KeyboardInterrupt):
        url, clock = f"{folder}/shop.db", ManualClock(datetime.now(UTC) - timedelta(minutes=19))
        with alkstore.open(url, clock=clock) as store:
            stage_dead_jobs(store, clock)
        run_id = stage_workflows(url, ManualClock(datetime.now(UTC) - timedelta(minutes=15)))
        with alkstore.open(url) as store:
            stage_waiting_work(store)
            stage_charts(store)
        processes.enter_context(running(url, "worker", "scripts.demo:app", "--grace", "0"))
        dashboard = processes.enter_context(running(url, "dashboard", "--port", options.port, "--mask", "card"))
        address = dashboard.stdout.readline().split()[-1]
        if options.screenshots:
            take_screenshots(address, options.screenshots, run_id)
        else:
            print(address, flush=True)
            dashboard.wait()


if __name__ == "__main__":
    main()
