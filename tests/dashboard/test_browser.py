"""A real browser, against `alkstore dashboard` and `alkstore worker` in their own processes."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE_S, wait_until

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

SHOP = """
import pathlib
import time

import alkstore

app = alkstore.App(**{options!r})


@app.task(name="charge", queue="payments", max_attempts=1)
def charge(note: str) -> str:
    if not pathlib.Path("repaired").exists():
        raise ConnectionError(f"the gateway is down: {{note}}")
    while not pathlib.Path("may-finish").exists():
        time.sleep(0.01)
    return "charged"
"""


@pytest.fixture(scope="module")
def chromium():
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    reason = "THE DASHBOARD IS NOT TESTED IN A BROWSER: put chromium on PATH"
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def page(chromium):
    # Not shared: Playwright leaves an event loop running on this thread, which other tests would trip over.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS) as browser,
    ):
        expect.set_options(timeout=PATIENCE_S * 1000)
        yield browser.new_page()


@pytest.fixture
def start(tmp_path, database):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ALKSTORE_")}
    environment |= {"ALKSTORE_URL": database.url, "ALKSTORE_SCHEMA": database.options.get("schema", "alkstore")}
    with ExitStack() as running:

        def start(*arguments):
            command = [sys.executable, "-m", "alkstore", *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
            running.enter_context(process)
            running.callback(stop, process)
            return process

        yield start


def stop(process):
    process.terminate()
    try:
        process.wait(PATIENCE_S)
    finally:
        process.kill()


def test_a_dead_job_is_found_read_requeued_and_seen_to_finish(page, start, live_store, database, tmp_path):
    complaints, loads = [], []
    page.on("console", lambda message: complaints.append(message.text))  # CSP violations too
    page.on("pageerror", complaints.append)
    page.on("load", loads.append)
    payments, note = live_store.queue("payments", max_attempts=1, done_retention_s=3600), "<script>alert(1)</script>"
    job_id = payments.enqueue({"task": "charge", "kwargs": {"note": note}})
    (tmp_path / "shop.py").write_text(SHOP.format(options=database.options))
    start("worker", "shop:app", "--grace", "1")
    dashboard = start("dashboard", "--port", "0")
    url = dashboard.stdout.readline().split()[-1]
    assert url.startswith("http://127.0.0.1:")
    wait_until(lambda: payments.stats().dead, interval=0.05)

    page.goto(url)
    page.get_by_role("link", name="1 dead in payments").click()
    page.get_by_role("link", name=str(job_id), exact=True).click()
    expect(page.locator("#error")).to_contain_text("Traceback (most recent call last)")
    expect(page.locator("#error")).to_contain_text(f"ConnectionError: the gateway is down: {note}")

    (tmp_path / "repaired").touch()
    with page.expect_event("load"):
        page.get_by_role("button", name="Requeue").click()
    expect(page.locator("#state")).not_to_have_text("dead")
    loads.clear()
    (tmp_path / "may-finish").touch()

    expect(page.locator("#state")).to_have_text("done")
    expect(page.locator("#result")).to_have_text('"charged"')
    assert loads == []

    page.set_viewport_size({"width": 390, "height": 844})
    for path in ("", "queue?name=payments&state=done", f"job?id={job_id}", "workers"):
        page.goto(url + path)
        boxes = page.locator("html, nav, .scrolls")
        assert boxes.evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"), path
    assert complaints == []
