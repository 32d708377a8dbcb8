"""`App(on_failure=...)`, and the log records of failures."""

import asyncio
import threading
import time

import pytest

from alkstore import App, CodecError, Fail, InvalidArgument, Reason, Snooze, Timeout, current_job
from tests.support.waiting import PATIENCE_S, in_background, wait_until

pytestmark = pytest.mark.contract(version="1.1.0", adr=26)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def app(make_app, handler, calls):
    return make_app(on_failure=handler(lambda job, error: calls.append((job, error))))


def raising(error):
    def function():
        raise error

    return function


def logged_errors(caplog):
    return [(record.levelname, record.exc_info[1]) for record in caplog.records if record.exc_info]


def test_it_gets_the_exception_and_the_job_as_it_now_is(app, task, work, calls, clock, caplog):
    error = KeyError("card")
    handle = task(max_attempts=2)(raising(error)).using(meta={"n": 1}).enqueue()
    for state in ("pending", "dead"):
        work(app)
        stored, (job, raised) = handle.job(), calls.pop()
        assert (raised, job.state, calls) == (error, state, [])
        for field in ("id", "task", "payload", "meta", "attempts", "reason", "last_error", "run_at", "died_at"):
            assert getattr(job, field) == getattr(stored, field)
        clock.advance(60)
    assert logged_errors(caplog) == [("WARNING", error), ("ERROR", error)]


def test_it_hears_of_every_kind_of_failure_and_so_does_the_log(app, task, work, calls, caplog):
    @task(name="typed")
    def typed(n: int):
        return object()

    queue = app.store.queue("default")
    expected = {
        task(name="slow", time_limit_s=0.01)(lambda: time.sleep(0.02)).enqueue().id: (Timeout, Reason.TIMED_OUT),
        task(name="fail")(raising(Fail("no"))).enqueue().id: (Fail, Reason.FAILED),
        queue.enqueue({"task": "typed", "kwargs": {"n": "one"}}): (CodecError, Reason.FAILED),
        queue.enqueue("no task"): (CodecError, Reason.FAILED),
        typed.enqueue(1).id: (CodecError, Reason.FAILED),
    }
    work(app)
    assert len(calls) == len(expected)
    assert {job.id: (type(error), job.reason) for job, error in calls} == expected
    logged = sorted(type(error).__name__ for _, error in logged_errors(caplog))
    assert logged == sorted(kind.__name__ for kind, _ in expected.values())


def test_it_is_not_called_unless_an_attempt_failed(app, task, work, calls, caplog):
    @task()
    def cancelled_meanwhile():
        cancelled_meanwhile.handle(current_job().job.id).cancel()
        raise ValueError

    cancelled_meanwhile.enqueue()
    done = task(name="fine")(lambda: None).enqueue()
    task(name="snooze")(raising(Snooze(5))).enqueue()
    app.store.queue("default").enqueue({"task": "newer", "kwargs": {}})
    work(app)
    assert (done.job().state, calls, logged_errors(caplog)) == ("done", [], [])


def test_it_is_called_before_drain_raises(task, drain, calls):
    task()(raising(KeyError("card"))).enqueue()
    with pytest.raises(KeyError):
        drain()
    assert len(calls) == 1


def test_it_can_read_the_history_and_enqueue(make_app, work):
    def on_failure(job, error):
        alert.enqueue(len(declined.handle(job.id).history()))

    app, alerts = make_app(on_failure=on_failure), []
    alert = app.task(name="alert")(lambda failures: alerts.append(failures))
    declined = app.task(name="declined")(raising(ValueError()))
    declined.enqueue()
    work(app)
    assert alerts == [1]


@pytest.mark.parametrize("broken", [RuntimeError("hook"), SystemExit(1)], ids=repr)
def test_an_error_in_it_is_logged_and_changes_nothing(make_app, handler, work, caplog, broken):
    app = make_app(on_failure=handler(lambda job, error: raising(broken)()))
    declined = app.task(name="declined")(raising(KeyError("card"))).enqueue()
    fine = app.task(name="fine")(lambda: None).enqueue()
    work(app)
    job = declined.job()
    assert (job.state, job.attempts, job.error_type, fine.job().state) == ("pending", 1, "builtins.KeyError", "done")
    assert ("ERROR", broken) in logged_errors(caplog)


def test_a_slow_hook_takes_one_slot_and_a_burst_waits_for_it(make_app, twin):
    entered, release, returned = threading.Event(), threading.Event(), []
    app = make_app(on_failure=lambda job, error: (entered.set(), returned.append(release.wait(PATIENCE_S))))
    declined = app.task(name="declined")(raising(ValueError())).enqueue()
    fine = app.task(name="fine")(lambda: entered.wait(PATIENCE_S)).enqueue_many([{}] * 3)
    worker = in_background(twin(app).run_worker, burst=True, concurrency=2)
    assert [handle.result(timeout=PATIENCE_S) for handle in fine] == [True] * 3
    assert (declined.job().reason, worker.done()) == (Reason.FAILED, False)
    release.set()
    worker.result()
    assert returned == [True]


def test_an_async_hook_is_cancelled_when_the_grace_period_ends(make_app, twin):
    story, stop = [], threading.Event()

    async def on_failure(job, error):
        story.append("entered")
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            story.append("cancelled")
            raise

    app = make_app(on_failure=on_failure)
    app.task(name="declined")(raising(ValueError())).enqueue()
    worker = in_background(twin(app).run_worker, stop=stop, grace=0)
    wait_until(lambda: story)
    stop.set()
    worker.result()
    assert story == ["entered", "cancelled"]


def test_it_must_be_a_function():
    with pytest.raises(InvalidArgument, match="on_failure"):
        App("app.db", on_failure="sentry")
