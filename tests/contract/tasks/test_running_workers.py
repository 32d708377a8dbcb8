"""`run_worker` and `arun_worker`, inside this process."""

import asyncio
import signal
import threading
from contextlib import contextmanager

import pytest

from alkstore import App, InvalidArgument, JobFailed, current_job
from tests.support.waiting import PATIENCE_S, in_background, wait_until

pytestmark = pytest.mark.contract(version="1.0.0", adr=13)


@pytest.fixture
def running(twin):
    @contextmanager
    def running(app, **options):
        stop = threading.Event()
        worker = in_background(twin(app).run_worker, stop=stop, **options)
        try:
            yield stop
        finally:
            stop.set()
            worker.result()

    return running


@pytest.fixture
def endless(api):
    """A handler that runs until it is told not to, with events for its start and its end."""

    def plain():
        handler.started.set()
        wait_until(lambda: current_job().cancelled)
        handler.ended.set()

    async def awaited():
        handler.started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            handler.ended.set()
            raise

    handler = plain if api == "sync" else awaited
    handler.started, handler.ended = threading.Event(), threading.Event()
    return handler


@pytest.mark.parametrize("options", [{"queues": "emails"}, {"queues": [""]}, {"concurrency": 0}, {"grace": -1}])
def test_bad_options_are_refused(tmp_path, twin, options):
    with pytest.raises(InvalidArgument):
        twin(App(tmp_path / "app.db")).run_worker(burst=True, **options)


def test_run_worker_inside_a_loop_names_its_twin(tmp_path, background_loop):
    with pytest.raises(InvalidArgument, match="arun_worker"):
        background_loop.run(App(tmp_path / "app.db").run_worker, burst=True)


def test_a_burst_works_the_named_queues_until_nothing_is_ready_or_running(app, task, twin):
    @task(queue="served")
    def countdown(n: int):
        if n:
            countdown.enqueue(n - 1)

    ignored = task(queue="ignored")(lambda: None).enqueue()
    countdown.enqueue(2)
    countdown.using(delay=1).enqueue(0)
    twin(app).run_worker(queues=["served"], burst=True)
    assert [job.state for job in app.store.queue("served").jobs()] == ["done", "pending", "done", "done"]
    assert ignored.job().state == "pending"


def test_a_worker_runs_as_many_as_its_concurrency_and_holds_no_more(app, twin):
    together = threading.Barrier(3, timeout=PATIENCE_S)

    @app.task
    def meet():
        together.wait()
        held = app.store.queue("default").stats().processing
        together.wait()
        return held

    handles = meet.enqueue_many([{}] * 6)
    twin(app).run_worker(concurrency=3, burst=True)
    assert [handle.result(timeout=0) for handle in handles] == [3] * 6


def test_a_running_worker_takes_new_jobs_and_fires_schedules(app, task, twin, running, clock):
    fired = threading.Event()
    task(name="hourly", schedule="0 * * * *")(lambda: fired.set())
    double = task()(lambda n: 2 * n)
    with running(app):
        assert twin(twin(double).enqueue(21)).result(timeout=PATIENCE_S) == 42
        clock.advance(3600)
        assert fired.wait(PATIENCE_S)


@pytest.mark.parametrize("stop", [None, threading.Event()], ids=["signals", "stop"])
def test_signal_handlers_are_installed_only_without_stop_and_are_restored(app, stop):
    usual = signal.getsignal(signal.SIGTERM)
    handle = app.task(lambda: signal.getsignal(signal.SIGTERM) == usual).enqueue()
    app.run_worker(burst=True, stop=stop)
    assert handle.result(timeout=0) is (stop is not None)
    assert signal.getsignal(signal.SIGTERM) == usual


def test_a_stopping_worker_lets_a_job_finish_within_the_grace(app, running):
    started = threading.Event()

    @app.task
    def slow():
        started.set()
        return stop.wait(PATIENCE_S)

    with running(app) as stop:
        handle = slow.enqueue()
        assert started.wait(PATIENCE_S)
    assert handle.result(timeout=0) is True


def test_a_handler_that_is_stopped_after_the_grace_has_its_job_released(app, running, endless):
    handle = app.task(endless).enqueue()
    with running(app, grace=0):
        assert endless.started.wait(PATIENCE_S)
    assert (endless.ended.is_set(), handle.job().state, handle.job().attempts) == (True, "pending", 0)


def test_past_its_time_limit_an_attempt_fails_as_timed_out(app, work, endless):
    handle = app.task(time_limit_s=0.02, max_attempts=1)(endless).enqueue()
    work(app)
    with pytest.raises(JobFailed):
        handle.result(timeout=0)
    assert (endless.ended.is_set(), handle.job().last_error) == (True, "timed out")


def test_cancelling_a_running_job_stops_its_handler_and_the_worker_goes_on(app, running, endless):
    handle = app.task(visibility_timeout_s=0.1)(endless).enqueue()
    following = app.task(lambda: "ran").enqueue()
    with running(app, concurrency=1):
        assert endless.started.wait(PATIENCE_S)
        assert handle.cancel()
        assert following.result(timeout=PATIENCE_S) == "ran"
    assert (endless.ended.is_set(), handle.job()) == (True, None)


def test_a_claim_is_renewed_while_its_handler_blocks(app, task, twin, clock):
    @task(visibility_timeout_s=0.1)
    def block():
        deadline = handle.job().claim_expires_at
        clock.advance(0.05)
        return wait_until(lambda: handle.job().claim_expires_at > deadline)

    handle = block.enqueue()
    twin(app).run_worker(burst=True)
    assert handle.result(timeout=0) is True


def test_a_consumer_gets_the_same_event_again_after_the_backoff(app, handler, running, clock, caplog):
    seen = []

    @app.consumer("sales", name="totals", visibility_timeout_s=3600)
    @handler
    def totals(event):
        seen.append((event.payload, clock.now()))
        if len(seen) == 1:
            raise KeyError

    stream = app.store.stream("sales")
    _, last = stream.publish_many(["first", "second"])
    with running(app):
        wait_until(lambda: "again in" in caplog.text)
        wait_until(lambda: clock.advance(1) or stream.get_offset("totals") == last, interval=0.02)
    assert [payload for payload, _ in seen] == ["first", "first", "second"]
    assert seen[1][1] > seen[0][1]


def test_two_workers_share_a_consumer_one_event_at_a_time(make_app, handler, running):
    seen, apps = [], [make_app(), make_app()]
    for app in apps:
        app.consumer("sales", name="totals")(handler(lambda event: seen.append(event.payload)))
    stream = apps[0].store.stream("sales")
    with running(apps[0]), running(apps[1]):
        last = stream.publish_many(list(range(30)))[-1]
        wait_until(lambda: stream.get_offset("totals") == last)
    assert seen == list(range(30))


def test_removing_a_decorator_does_not_unschedule_and_workers_warn(make_app, twin, caplog):
    older, newer = make_app(), make_app()
    older.task(name="nightly", schedule="0 3 * * *")(lambda: None)
    twin(older).run_worker(burst=True)
    assert "nightly" not in caplog.text
    twin(newer).run_worker(burst=True)
    assert [schedule.name for schedule in newer.store.schedules()] == ["nightly"]
    assert "nightly" in caplog.text


def test_the_queue_of_a_task_that_the_lifespan_declares_is_served(make_app, handler, twin):
    @contextmanager
    def lifespan():
        app.task(name="late", queue="plugins")(handler(lambda: None))
        yield

    app = make_app(lifespan=lifespan)
    queue = app.store.queue("plugins", done_retention_s=60)
    job_id = queue.enqueue({"task": "late"})
    twin(app).run_worker(burst=True)
    assert queue.get_job(job_id).state == "done"
