"""Opening an app, declaring its handlers, and the aids for testing it."""

import asyncio
import subprocess
import sys
import threading
from contextlib import nullcontext

import pytest

import alkstore
from alkstore import App, Closed, Fail, InvalidArgument, Snooze
from alkstore.testing import reset
from tests.support.jobs import one_in_each_state, payloads

pytestmark = pytest.mark.contract(version="1.0.0", adr=12)


def noop():
    """Does nothing."""


@pytest.mark.parametrize("source", ["string", "callable", "environment"])
def test_the_url_is_read_at_first_use(make_app, database, twin, monkeypatch, source):
    urls = []
    app = make_app({"string": database.url, "callable": urls.pop, "environment": None}[source])
    task = app.task(noop)
    urls.append(database.url)
    monkeypatch.setenv("ALKSTORE_URL", database.url if source == "environment" else ":memory:")
    handle = twin(task).enqueue()
    assert database.execute(f"SELECT id FROM {database.table('jobs')}") == [(handle.id,)]


def test_with_no_url_first_use_is_an_error(twin, monkeypatch):
    monkeypatch.delenv("ALKSTORE_URL", raising=False)
    task = App().task(noop)
    with pytest.raises(InvalidArgument, match="ALKSTORE_URL"):
        twin(task).enqueue()


def test_declaring_and_calling_open_nothing(tmp_path):
    app = App(tmp_path / "app.db")
    task = app.task(schedule="0 3 * * *")(noop)
    task.using(delay=1)
    task()
    task.handle(1)
    app.close()
    assert list(tmp_path.iterdir()) == []


def test_close_closes_both_stores_and_the_app_opens_again(app, twin, background_loop):
    store, astore = app.store, background_loop.call(lambda: app.astore)
    assert app.store is store
    assert (store.queues(), astore.queues()) == ({}, {})
    twin(app).close()
    for closed in [store, astore]:
        with pytest.raises(Closed):
            closed.queues()
    assert twin(app.task(noop)).enqueue().job().state == "pending"


def test_each_loop_has_its_own_async_store(app):
    async def use():
        assert app.astore is app.astore
        await app.astore.queue("emails").enqueue("x")
        return app.astore

    first, second = asyncio.run(use()), asyncio.run(use())
    assert isinstance(first, alkstore.AsyncStore)
    assert first is not second
    assert payloads(app.store.queue("emails")) == ["x", "x"]
    with pytest.raises(InvalidArgument, match="running event loop"):
        _ = app.astore


@pytest.mark.parametrize("hook", ["lifespan", "around"])
def test_a_hook_must_be_a_factory(hook):
    with pytest.raises(InvalidArgument, match=hook):
        App(**{hook: nullcontext()})


def test_a_task_is_named_for_its_function_and_a_duplicate_is_refused():
    app = App()
    task = app.task(noop)
    assert (task.name, task.__name__, task.__doc__) == (f"{__name__}.noop", "noop", "Does nothing.")
    with pytest.raises(InvalidArgument, match="already"):
        app.task(noop)
    assert app.task(name="other")(noop).name == "other"


@pytest.mark.parametrize("command", [["jobs.py"], ["-m", "jobs"]])
def test_a_scripts_task_is_never_named_main(tmp_path, command):
    (tmp_path / "jobs.py").write_text("import alkstore\n@alkstore.App().task\ndef send(): ...\nprint(send.name)")
    assert subprocess.check_output([sys.executable, *command], cwd=tmp_path, text=True) == "jobs.send\n"


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda *args: None, {}),
        (lambda x, /: None, {}),
        (lambda: (yield), {}),
        (lambda x: None, {"schedule": "0 3 * * *"}),
        (noop, {"schedule": "now and then"}),
        (noop, {"schedule": "0 3 * * *", "tz": "Mars/Olympus"}),
        (noop, {"time_limit_s": 0}),
        (noop, {"max_attempts": 0}),
        (noop, {"priority": "high"}),
        (noop, {"queue": ""}),
        (noop, {"name": ""}),
    ],
)
def test_an_unusable_task_is_refused_at_decoration(function, options):
    with pytest.raises(InvalidArgument):
        App().task(**options)(function)


def test_a_consumer_needs_a_name_of_its_own_and_one_parameter():
    app = App()
    with pytest.raises(TypeError, match="name"):
        app.consumer("orders")
    with pytest.raises(InvalidArgument, match="one argument"):
        app.consumer("orders", name="totals")(noop)
    app.consumer("orders", name="totals")(lambda event: None)
    with pytest.raises(InvalidArgument, match="already"):
        app.consumer("orders", name="totals")(lambda event: None)


def test_override_points_every_task_at_another_database_for_the_block(app, task, twin, drain, tmp_path):
    declared = task()(noop).using(priority=1)
    usual = twin(declared).enqueue()
    with app.override(tmp_path / "other.db"):
        other = app.store
        twin(declared).enqueue_many([{}, {}])
        assert drain() == 2
    with pytest.raises(Closed):
        other.queues()
    with pytest.raises(KeyError), app.override(tmp_path / "other.db"):
        raise KeyError
    assert [(job.id, job.state) for job in app.store.queue("default").jobs()] == [(usual.id, "pending")]


def test_override_registers_schedules_on_entry(database, clock, twin):
    app = App()
    app.task(schedule="0 3 * * *")(noop)
    with app.override(database.url, clock=clock, **database.options):
        clock.advance(86400)
        assert twin(app).drain() == 1


def test_reset_empties_our_tables_and_not_the_users(store, background_loop, api, database, orders):
    queue, stream = store.queue("emails", done_retention_s=60), store.stream("sales")
    one_in_each_state(queue)
    stream.save_offset("totals", stream.publish("x"))
    assert store.try_lock("report", 60)
    with store.transaction() as tx:
        orders.add(tx, 1)
    app = App(database.url, **database.options)
    app.task(schedule="0 3 * * *")(noop)
    app.drain()
    app.close()
    assert store.schedules()

    reset(store) if api == "sync" else background_loop.call(reset, store)
    assert (store.queues(), stream.read_since(0), stream.consumers(), store.schedules()) == ({}, [], {}, [])
    assert store.try_lock("report", 60)
    assert orders.committed() == [1]
    assert queue.enqueue("x") == queue.claim().id


def test_drain_runs_what_is_ready_and_what_that_adds(app, task, handler, drain):
    ran = []

    @task(queue="z")
    def first():
        ran.append("first")
        app.store.stream("sales").publish("event")

    @app.consumer("sales", name="totals")
    @handler
    def second(event):
        ran.append(event.payload)
        third.enqueue()

    @task(queue="a")
    def third():
        ran.append("third")

    first.enqueue()
    third.using(delay=1).enqueue()
    assert (drain(), drain()) == (3, 0)
    assert ran == ["first", "event", "third"]


def test_drain_runs_handlers_in_the_calling_thread(app):
    @app.task
    def plain():
        return threading.get_ident()

    @app.task
    async def awaited():
        return threading.get_ident()

    handles = [plain.enqueue(), awaited.enqueue()]
    app.drain()
    assert [handle.result(timeout=0) for handle in handles] == [threading.get_ident()] * 2


def test_drain_tries_each_job_at_most_once(task, drain):
    @task()
    def restless():
        raise Snooze(0)

    handles = restless.enqueue_many([{}, {}])
    assert (drain(), drain()) == (2, 2)
    assert [(handle.job().state, handle.job().attempts) for handle in handles] == [("pending", 0)] * 2


def test_drain_records_an_exception_and_then_raises_it_unless_it_is_fail(task, drain):
    @task()
    def broken(deliberately):
        raise Fail("no") if deliberately else KeyError("boom")

    failed, crashed, waiting = broken.enqueue_many({"deliberately": each} for each in [True, False, False])
    with pytest.raises(KeyError, match="boom"):
        drain()
    assert (failed.job().state, crashed.job().attempts, waiting.job().attempts) == ("dead", 1, 0)
    assert "boom" in crashed.job().last_error
    assert drain(raise_errors=False) == 1
