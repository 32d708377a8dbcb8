"""What a handler's outcome does. Under `work`, each test runs with `drain` and with a worker."""

import threading
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime

import pytest

from alkstore import ClaimLost, Fail, InvalidArgument, JobFailed, Snooze, StreamEvent, current_job
from tests.support.jobs import TICK, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=12)

DAY = 86400


class Undo(Exception):
    pass


def test_an_exception_retries_with_its_traceback_until_the_job_is_dead(app, task, work, clock):
    @task(max_attempts=2)
    def broken():
        raise KeyError(f"attempt {current_job().job.attempts}")

    handle = broken.enqueue()
    work(app)
    job = handle.job()
    assert (job.state, job.attempts, job.run_at > clock.now()) == ("pending", 1, True)
    assert all(part in job.last_error for part in ["Traceback", "in broken", "KeyError: 'attempt 1'"])
    clock.advance(60)
    work(app)
    with pytest.raises(JobFailed, match="attempt 2"):
        handle.result(timeout=0)


def test_snooze_releases_and_fail_kills(app, task, work, clock):
    @task()
    def decide(wait: bool):
        raise Snooze(90) if wait else Fail("no such card")

    handles = decide.enqueue_many([{"wait": True}, {"wait": False}])
    work(app)
    snoozed, failed = (handle.job() for handle in handles)
    assert (snoozed.state, snoozed.attempts, snoozed.run_at) == ("pending", 0, clock.now() + seconds(90))
    assert (failed.state, failed.attempts, failed.last_error) == ("dead", 1, "no such card")


def test_what_cannot_be_decoded_or_encoded_is_dead_at_once_with_the_cause(app, task, work):
    calls = []

    @task(name="count")
    def count(n: int) -> int:
        calls.append(n)
        return object()

    queue = app.store.queue("default", done_retention_s=60)
    causes = {
        "argument 'n'": {"task": "count", "kwargs": {"n": "one"}},
        "missing the argument 'n'": {"task": "count", "kwargs": {}},
        "no parameter 'm'": {"task": "count", "kwargs": {"n": 1, "m": 1}},
        "not a task": ["count"],
        "result cannot be stored": {"task": "count", "kwargs": {"n": 7}},
    }
    queue.enqueue_many(list(causes.values()))
    work(app)
    for cause, job in zip(causes, queue.jobs(), strict=True):
        assert (job.state, job.attempts) == ("dead", 1)
        assert cause in job.last_error
    assert calls == [7]


def test_an_unknown_task_waits_for_a_newer_worker_until_a_day_after_it_was_due(app, work, clock):
    queue = app.store.queue("default")
    job_id = queue.enqueue({"task": "newer", "kwargs": {}}, delay=DAY)
    for wait in [seconds(DAY), seconds(DAY) - TICK]:
        clock.advance(wait)
        work(app)
        job = queue.get_job(job_id)
        assert (job.state, job.attempts, job.run_at) == ("pending", 0, clock.now() + seconds(30))
        assert "unknown task 'newer'" in job.last_error
    clock.advance(30)
    work(app)
    assert queue.get_job(job_id).state == "dead"


@pytest.mark.parametrize("awaited", [False, True], ids=["sync-hooks", "async-hooks"])
def test_lifespan_is_entered_once_and_around_for_each_call_in_its_thread(make_app, handler, work, awaited):
    log, thread = [], ContextVar("thread")

    def hook(name):
        @contextmanager
        def plain():
            log.append(f"enter {name}")
            thread.set((name, threading.get_ident()))
            try:
                yield
            finally:
                log.append(f"leave {name}")

        @asynccontextmanager
        async def asynchronous():
            with plain():
                yield

        return asynchronous if awaited else plain

    app = make_app(lifespan=hook("lifespan"), around=hook("around"))

    def record(event=None):
        log.append(thread.get() == ("around", threading.get_ident()))
        if event is None:
            raise KeyError

    app.task(handler(record)).enqueue()
    app.consumer("sales", name="totals")(handler(record))
    app.store.stream("sales").publish("x")
    work(app)
    assert (log[0], log[-1]) == ("enter lifespan", "leave lifespan")
    assert sorted(log[1:-1], key=str) == [True, True, *["enter around"] * 2, *["leave around"] * 2]


@pytest.mark.parametrize(("options", "runs"), [({}, 1), ({"catch_up": 2}, 2)])
def test_a_periodic_task_runs_at_its_boundaries_and_catches_up(app, task, work, clock, options, runs):
    boundaries = []

    @task(schedule="0 3 * * *", tz="Europe/Berlin", queue="nightly", **options)
    def nightly():
        boundaries.append(current_job().job.scheduled_for)

    work(app)
    assert boundaries == []
    clock.advance(3 * DAY)
    work(app)
    assert sorted(boundaries) == [datetime(2040, 1, day, 2, tzinfo=UTC) for day in [4, 5]][-runs:]


def test_a_consumer_gets_typed_events_in_order_and_its_offset_is_saved(app, handler, work):
    seen = []

    @app.consumer("days", name="diary")
    @handler
    def diary(event: StreamEvent[date]):
        seen.append((event.payload, current_job().job, current_job().cancelled))

    stream, days = app.store.stream("days", type=date), [date(2040, 1, day) for day in [3, 1, 2]]
    for batch in [days[:2], days[2:]]:
        stream.publish_many(batch)
        work(app)
    assert seen == [(day, None, False) for day in days]
    assert stream.get_offset("diary") == stream.head()


def test_fail_skips_an_event_and_any_other_exception_holds_the_consumer_at_it(app, handler, work, caplog):
    seen = []

    @app.consumer("sales", name="totals")
    @handler
    def totals(event):
        seen.append(event.payload)
        raise Fail("not for us") if event.payload == "skipped" else KeyError

    stream = app.store.stream("sales")
    skipped, *_ = stream.publish_many(["skipped", "stuck", "behind"])
    work(app)
    work(app)
    assert (seen, stream.get_offset("totals")) == (["skipped", "stuck", "stuck"], skipped)
    assert "not for us" in caplog.text


def test_current_job_is_refused_outside_a_handler(task, drain):
    @task()
    def which():
        return current_job().job.id

    handle = which.enqueue()
    drain()
    assert handle.result(timeout=0) == handle.id
    with pytest.raises(InvalidArgument, match="handler"):
        current_job()


@pytest.fixture
def acking(app, api, orders):
    """Makes a handler that adds an order and acks in one transaction, and then calls `finish`."""

    def acking(finish, *, commits=True, before=lambda: None):
        def plain(event=None):
            before()
            with suppress(Undo), app.store.transaction() as tx:
                orders.add(tx, 1)
                current_job().ack("acked", tx=tx)
                if not commits:
                    raise Undo
            return finish()

        async def awaited(event=None):
            before()
            with suppress(Undo):
                async with app.astore.transaction() as tx:
                    await orders.add(tx, 1)
                    await current_job().aack("acked", tx=tx)
                    if not commits:
                        raise Undo
            return finish()

        return plain if api == "sync" else awaited

    return acking


@pytest.mark.parametrize(
    ("commits", "finish", "state", "result"),
    [
        pytest.param(True, lambda: "returned", "done", "acked", id="commit-return"),
        pytest.param(True, lambda: 1 / 0, "done", "acked", id="commit-raise"),
        pytest.param(False, lambda: "returned", "done", "returned", id="rollback-return"),
        pytest.param(False, lambda: 1 / 0, "pending", None, id="rollback-raise"),
    ],
)
def test_a_committed_ack_decides_the_outcome_and_one_rolled_back_does_not(
    app, acking, orders, work, commits, finish, state, result
):
    handle = app.task(acking(finish, commits=commits)).enqueue()
    work(app)
    assert (handle.job().state, handle.job().result, orders.committed()) == (state, result, [1] * commits)


@pytest.mark.parametrize("commits", [True, False])
def test_a_consumers_ack_saves_its_offset_with_the_transaction(app, acking, orders, work, commits):
    app.consumer("sales", name="totals")(acking(lambda: 1 / 0, commits=commits))
    stream = app.store.stream("sales")
    offset = stream.publish("x")
    work(app)
    assert (stream.get_offset("totals"), orders.committed()) == ((offset, [1]) if commits else (0, []))


def test_acking_a_cancelled_job_raises_claim_lost_and_undoes_the_effects(app, acking, orders, drain):
    handle = app.task(acking(lambda: None, before=lambda: handle.cancel())).enqueue()
    with pytest.raises(ClaimLost):
        drain()
    assert (handle.job(), orders.committed()) == (None, [])


def test_acking_an_event_that_another_has_passed_raises_claim_lost(app):
    stream, calls = app.store.stream("sales"), []

    @app.consumer("sales", name="totals")
    def totals(event):
        stream.save_offset("totals", event.offset)
        with pytest.raises(ClaimLost), app.store.transaction() as tx:
            current_job().ack(tx=tx)
        calls.append(event.payload)

    stream.publish("x")
    app.drain()
    assert calls == ["x"]


def test_a_handler_can_ack_on_its_own_connection(app, database, orders):
    @app.task
    def record() -> date:
        with closing(database.connect()) as connection:
            orders.add(connection, 1)
            current_job().ack(date(2040, 1, 1), tx=connection)
            connection.commit()

    handle = record.enqueue()
    app.drain()
    assert (handle.result(timeout=0), orders.committed()) == (date(2040, 1, 1), [1])
