"""`retry_delays`, `retry_on` and `Retry`."""

import time
from datetime import timedelta

import pytest

from alkstore import Fail, InvalidArgument, Reason, Retry, Snooze
from tests.support.jobs import TICK, seconds
from tests.support.waiting import in_background, wait_until

pytestmark = pytest.mark.contract(version="1.1.0", adr=33)


def raising(error, cause=None):
    def function(claim=None):
        raise error from cause

    return function


def test_retry_delays_are_exact_and_the_last_one_repeats(store, clock):
    store.queue("hooks", retry_delays=[60, 0.5, timedelta(hours=6)], max_attempts=5).enqueue("x")
    queue = store.queue("hooks", retry_delays=[1])  # the job goes by the options that it was given
    claim = queue.claim()
    assert claim.job.retry_delays == [60, 0.5, 21600]
    for wait in [60, 0.5, 21600, 21600]:
        assert claim.retry("down")
        clock.advance(seconds(wait) - TICK)
        assert queue.claim() is None
        clock.advance(TICK)
        claim = queue.claim()
    assert claim.retry("down")
    assert queue.stats().dead == 1


def test_a_delay_that_is_given_beats_retry_delays(store):
    queue = store.queue("hooks", retry_delays=[60])
    queue.enqueue("x")
    assert queue.claim().retry("down", delay=0)
    assert queue.claim().job.attempts == 2


def test_a_schedule_passes_on_its_queues_retry_delays(store, clock):
    store.schedule("ping", "@every 1m", store.queue("hooks", retry_delays=[7]))
    clock.advance(60)
    store.tick()
    assert store.queue("hooks").claim().job.retry_delays == [7]


def test_a_task_waits_for_its_retry_delays(app, task, work, clock):
    handle = task(retry_delays=[60, 600])(raising(KeyError())).enqueue()
    for wait in [60, 600]:
        work(app)
        assert handle.job().run_at == clock.now() + seconds(wait)
        clock.advance(wait)


def test_bad_policies_are_refused(store, app):
    for delays in [[], 60, "60", [-1], [None], [float("nan")], [1] * 101, {60}]:
        with pytest.raises(InvalidArgument, match="retry_delays"):
            store.queue("hooks", retry_delays=delays)
    for classes in ["KeyError", KeyError(), (KeyError, int)]:
        with pytest.raises(InvalidArgument, match="retry_on"):
            app.task(retry_on=classes)(raising(KeyError()))
    for delay in ["120", None, float("inf")]:
        with pytest.raises(InvalidArgument, match="delay"):
            Retry(delay)


def test_retry_on_makes_any_other_exception_fatal(app, task, work):
    cases = [
        ((ConnectionError, TimeoutError), ConnectionResetError(), "pending", 1),
        (KeyError, KeyError(), "pending", 1),
        ((ConnectionError,), ValueError("no such card"), "dead", 1),
        ((), ConnectionError(), "dead", 1),
        ((), Retry(5), "pending", 1),
        ((), Snooze(5), "pending", 0),
        (Exception, Fail(), "dead", 1),
    ]
    handles = [task(name=f"t{n}", retry_on=case[0])(raising(case[1])).enqueue() for n, case in enumerate(cases)]
    work(app)
    jobs = [handle.job() for handle in handles]
    assert [(job.state, job.attempts) for job in jobs] == [case[2:] for case in cases]
    assert (jobs[2].error_type, "no such card" in jobs[2].last_error) == ("builtins.ValueError", True)


def test_time_limits_and_lapses_are_retried_whatever_retry_on_says(app, task, work, clock):
    lapsing = task(name="lapsing", retry_on=())(lambda: None).enqueue()
    assert app.store.queue("default").claim().id == lapsing.id
    clock.advance(30)
    slow = task(name="slow", retry_on=(), time_limit_s=0.01)(lambda: time.sleep(0.02)).enqueue()
    work(app)
    assert (lapsing.job().state, lapsing.job().attempts) == ("done", 2)
    assert (slow.job().state, slow.job().reason) == ("pending", Reason.TIMED_OUT)


def test_retry_waits_as_long_as_it_says_and_uses_the_attempt(app, task, work, clock):
    handle = task(max_attempts=2, retry_delays=[1])(raising(Retry(timedelta(hours=2)))).enqueue()
    work(app)
    assert (handle.job().attempts, handle.job().run_at) == (1, clock.now() + seconds(7200))
    clock.advance(7200)
    work(app)
    assert (handle.job().state, handle.job().attempts) == ("dead", 2)


def test_retry_and_fail_record_their_cause_and_drain_does_not_raise_them(task, drain, caplog):
    for error in [Retry(5), Fail("gave up")]:
        caplog.clear()
        handle = task(name=repr(error))(raising(error, ConnectionError("HTTP 429"))).enqueue()
        assert drain() == 1
        assert "ConnectionError: HTTP 429" in handle.job().last_error
        assert any("HTTP 429" in message for message in caplog.messages)


def test_retry_sets_an_outboxs_wait(store, clock):
    outbox = store.outbox("hooks", retry_delays=[7])
    outbox.enqueue("x")
    for error, wait in [(Retry(90), 90), (KeyError(), 7)]:
        assert outbox.run_once(raising(error, ConnectionError("HTTP 429")))
        (job,) = outbox.queue.jobs()
        assert (job.run_at, "HTTP 429" in job.last_error) == (clock.now() + seconds(wait), True)
        clock.advance(wait)
    assert job.attempts == 2


def test_retry_sets_a_consumers_wait(app, handler, twin, clock, caplog):
    seen = []

    @app.consumer("orders", name="billing")
    @handler
    def bill(event):
        seen.append(clock.now())
        if len(seen) == 1:
            raise Retry(7200) from ConnectionError("HTTP 429")

    app.store.stream("orders").publish("x")
    worker = in_background(twin(app).run_worker, burst=True)
    message = wait_until(lambda: next((each for each in caplog.messages if "again in" in each), None))
    worker.result()
    assert ("again in 7200.0 s" in message, "HTTP 429" in message, len(seen)) == (True, True, 1)
    assert app.store.stream("orders").get_offset("billing") == 0
