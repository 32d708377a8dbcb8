"""A real browser, against `alkstore dashboard` and `alkstore worker` in their own processes."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import alkstore
from alkstore.dashboard import create_app
from tests.support.runs import Shop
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


@pytest.fixture(scope="module")
def browser(chromium):
    # For this module only: Playwright leaves an event loop running on this thread, which other tests would trip over.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS) as browser,
    ):
        expect.set_options(timeout=PATIENCE_S * 1000)
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def served(sqlite_database):
    """A store, and the address of its dashboard. What the script does is the same on either engine."""
    with alkstore.open(sqlite_database.url) as store, socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(create_app(store), log_config=None))
        thread = threading.Thread(target=server.run, args=([listening],))
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread.start()
        yield store, address
        server.should_exit = True
        thread.join()


def dead_jobs(queue, count):
    job_ids = queue.enqueue_many([{"order": 4710 + number} for number in range(count)])
    for _ in job_ids:
        queue.claim().fail("broken")
    return job_ids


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
    job_id = payments.enqueue({"task": "charge", "kwargs": {"note": note}}, meta={"Api_Token": "hunter2"})
    (tmp_path / "shop.py").write_text(SHOP.format(options=database.options))
    start("worker", "shop:app", "--grace", "1")
    dashboard = start("dashboard", "--port", "0", "--mask", "*token")
    url = dashboard.stdout.readline().split()[-1]
    assert url.startswith("http://127.0.0.1:")
    wait_until(lambda: payments.stats().dead, interval=0.05)

    page.goto(url)
    page.get_by_role("link", name="1 dead in payments").click()
    page.get_by_role("link", name=str(job_id), exact=True).click()
    expect(page.locator("#error")).to_contain_text("Traceback (most recent call last)")
    expect(page.locator("#error")).to_contain_text(f"ConnectionError: the gateway is down: {note}")

    expect(page.locator(".facts").first).to_have_text("Api_Token••••••")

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
    for path in ("", "queue?name=payments&state=done", f"job?id={job_id}", "workers", "jobs", "tasks"):
        page.goto(url + path)
        boxes = page.locator("html, nav, .scrolls")
        assert boxes.evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"), path
    assert complaints == []


def test_a_click_reaches_the_job_that_was_aimed_at_and_a_double_click_acts_once(page, served):
    store, address = served
    queue = store.queue("emails")
    oldest, aimed_at, newest = dead_jobs(queue, 3)
    page.goto(f"{address}/queue?name=emails&state=dead")
    page.get_by_role("button", name=f"Requeue job {aimed_at}").hover()

    queue.requeue(newest)
    expect(page.locator("#stale")).to_contain_text("paused while you point at a button")
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)

    expect(page.locator("#notice")).to_contain_text(f"Job {aimed_at} was requeued")
    assert [job.id for job in queue.jobs(state="dead")] == [oldest]


def test_a_tap_just_after_the_rows_moved_is_refused(page, served):
    store, address = served
    queue = store.queue("emails")
    oldest, newest = dead_jobs(queue, 2)
    page.goto(f"{address}/queue?name=emails&state=dead")
    page.evaluate("""() => {
        const tap = () => document.querySelector("td button").click();
        new MutationObserver(tap).observe(document.getElementById("live"), { childList: true });
    }""")

    queue.requeue(newest)

    expect(page.locator("#stale")).to_contain_text("Nothing was done")
    assert queue.get_job(oldest).state == "dead"


def test_the_keyboard_finds_and_requeues_a_job_while_the_page_stays_current(page, served):
    store, address = served
    queue = store.queue("emails")
    _, wanted, _ = dead_jobs(queue, 3)
    page.goto(address)
    page.keyboard.press("/")
    page.keyboard.type("order=4711\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=str(wanted), exact=True).press("Enter")
    page.locator("summary").press("Enter")
    button = page.get_by_role("button", name="Requeue")
    button.focus()

    with page.expect_response("**/job?*"):  # the ages on the page have changed by then
        page.evaluate("document.querySelector('h1').id = 'before'")
    expect(page.locator("#before")).to_have_count(0)

    expect(button).to_be_focused()
    expect(page.locator("#error")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text(f"Job {wanted} was requeued")


def test_a_silent_server_is_announced_wherever_the_page_is_scrolled_to(page, served):
    store, address = served
    store.queue("emails").enqueue_many(range(50))
    page.clock.install()
    page.goto(f"{address}/jobs")
    page.get_by_role("link", name="1", exact=True).focus()
    unanswered = []
    page.route("**/jobs", lambda route: unanswered.append(route))

    page.clock.run_for(8000)

    expect(page.locator("#stale")).to_contain_text("the server is not answering")
    expect(page.locator("#stale")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 1000


def test_an_error_page_comes_back_when_the_database_does(page, served, sqlite_database):
    store, address = served
    store.queue("emails").enqueue(1)
    elsewhere = sqlite_database.path.rename(sqlite_database.path.with_name("elsewhere"))
    wait_until(lambda: page.goto(address).status == 503, interval=0.05)

    elsewhere.rename(sqlite_database.path)

    expect(page.get_by_role("link", name="1 ready in emails")).to_be_visible()


def test_long_names_are_read_whole_on_a_desktop_and_a_phone(page, served):
    store, address = served
    for ending in "ab":
        store.queue("x" * 200 + ending).pause()
    page.goto(address)

    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 844})
        boxes = page.locator("html, .scrolls, tbody th")
        assert boxes.evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")
        expect(page.get_by_text("paused").first).to_be_in_viewport(ratio=1)


def test_a_run_is_followed_and_retried_from_a_step_by_keyboard_on_a_phone(page, served, sqlite_database):
    _, address = served
    page.set_viewport_size({"width": 390, "height": 844})
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    with closing(Shop(sqlite_database)) as shop:
        shop.lost_parcels.add(1)
        run = shop.waiting(parcels=12)
        page.goto(f"{address}/job?id={run.id}")
        expect(page.locator("#outcome")).to_contain_text("waiting for the signal approval")
        page.locator("#step-1").press("Enter")

        run.send("approval", "x" * 300)
        shop.drain()

        expect(page.locator("#steps")).to_contain_text("12 children: 11 done, 1 dead")
        expect(page.locator("#step-1")).to_be_focused()
        expect(page.get_by_role("link", name="Raw result of charge")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="1 dead", exact=True).press("Enter")
        expect(page.locator("tbody")).to_contain_text("parcel 1 is lost")
        page.get_by_role("link", name=f"Job {run.id}", exact=True).press("Enter")
        shop.lost_parcels.clear()
        page.get_by_role("button", name="Retry from this step ship", exact=True).press("Enter")
        expect(page.locator("#notice")).to_contain_text("to run again from that step")
        assert "forgets step ship and the 1 after it" in questions[0]

        shop.drain()
        expect(page.locator("#state")).to_have_text("done")
        assert shop.calls == [0]
