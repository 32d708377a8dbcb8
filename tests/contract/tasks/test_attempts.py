"""Every attempt ends in an outcome that says what happened."""

import asyncio
import logging
from contextlib import asynccontextmanager
from functools import wraps

import pytest

import alkstore
from tests.support.databases import refuse_updates

pytestmark = pytest.mark.contract(version="1.1.0", adr=21)


def traced(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def run_in_own_loop(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(function(*args, **kwargs))

    return wrapper


@pytest.mark.parametrize("decorator", [traced, run_in_own_loop])
def test_an_async_handler_under_a_sync_decorator_runs_to_its_end(app, work, decorator):
    seen = []

    @app.task
    @decorator
    async def double(number: int) -> tuple[int, int]:
        await asyncio.sleep(0)
        return 2 * number, alkstore.current_job().job.id

    @app.consumer("orders", name="totals")
    @decorator
    async def project(event):
        await asyncio.sleep(0)
        seen.append(event.payload)

    handle = double.enqueue(21)
    app.store.stream("orders").publish("placed")
    work(app)
    assert handle.result(timeout=0) == (42, handle.id)
    assert seen == ["placed"]


def test_a_decorated_async_handler_is_cancelled_at_its_time_limit(app, work):
    @app.task(time_limit_s=0.05, max_attempts=1)
    @traced
    async def hang():
        await asyncio.Event().wait()

    handle = hang.enqueue()
    work(app)
    assert handle.job().last_error == "timed out"


def test_a_decorated_async_handler_raises_inside_its_hook_and_on_the_same_loop(make_app, work):
    story = []

    @asynccontextmanager
    async def around():
        story.append(asyncio.get_running_loop())
        try:
            yield
        except SystemExit:
            story.append("rolled back")
            raise

    app = make_app(around=around)

    @app.task(max_attempts=1)
    @traced
    async def leave():
        story.append(asyncio.get_running_loop())
        raise SystemExit(3)

    handle = leave.enqueue()
    work(app)
    assert story == [story[0], story[0], "rolled back"]
    assert handle.job().last_error.endswith("SystemExit: 3")


def test_the_cause_of_a_fail_is_recorded_and_logged(app, task, work, caplog):
    @task()
    def charge():
        try:
            raise ConnectionError("the gateway said 402")
        except ConnectionError as error:
            raise alkstore.Fail("declined") from error

    handle = charge.enqueue()
    work(app)
    job = handle.job()
    assert (job.state, job.attempts) == ("dead", 1)
    assert "ConnectionError: the gateway said 402" in job.last_error
    assert job.last_error.endswith("declined")
    assert "the gateway said 402" in caplog.text


def test_an_outcome_that_the_database_refuses_kills_only_its_job(app, task, work, database):
    @task()
    def echo(text: str) -> str:
        return text

    handles = [echo.enqueue(text) for text in ("a", "bad", "b")]
    refuse_updates(database, "new.result = '\"bad\"'")
    work(app)
    assert [handle.job().state for handle in handles] == ["done", "dead", "done"]
    assert "refused by the test" in handles[1].job().last_error


def test_an_outbox_goes_on_after_an_outcome_that_the_database_refuses(store, database):
    def deliver(claim):
        raise ValueError(f"cannot deliver {claim.payload}")

    outbox = store.outbox("mail")
    message = outbox.enqueue("bad")
    refuse_updates(database, "new.phase = 'scheduled'")
    assert outbox.run_once(deliver)
    assert outbox.queue.get_job(message).state == "dead"
    assert "refused by the test" in outbox.queue.get_job(message).last_error


@pytest.mark.parametrize("noticed_by", ["claim", "maintain", "enqueue"])
def test_a_job_that_expires_is_logged_once(store, clock, caplog, noticed_by):
    queue = store.queue("emails")
    job_id = queue.enqueue("late", expires=1, unique_key="k")
    clock.advance(2)
    {"claim": queue.claim, "maintain": store.maintain, "enqueue": lambda: queue.enqueue(0, unique_key="k")}[
        noticed_by
    ]()
    store.maintain()
    assert caplog.record_tuples == [
        ("alkstore.worker", logging.ERROR, f"job {job_id} in 'emails': expired, so it is dead")
    ]


def test_a_claim_that_lapses_is_logged(store, clock, caplog):
    queue = store.queue("emails", visibility_timeout_s=1, max_attempts=2)
    job_id = queue.enqueue("slow")
    for _ in range(2):
        assert queue.claim()
        clock.advance(2)
    store.maintain()
    assert caplog.messages == [
        f"job {job_id} in 'emails': claim expired, so it is {state}" for state in ("pending", "dead")
    ]
