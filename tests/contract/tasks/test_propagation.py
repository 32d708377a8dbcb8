"""`App(propagate=...)`."""

import logging
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from uuid import uuid4

import pytest

from alkstore import App, InvalidArgument

pytestmark = pytest.mark.contract(version="1.1.0", adr=26)

request_id = ContextVar("request_id", default="unset")
tenant = ContextVar("tenant")
private = ContextVar("private", default="unset")


@pytest.fixture
def setting(background_loop):
    """Sets a variable in this thread, and in the task that makes its async calls."""

    @contextmanager
    def setting(variable, value):
        here, there = variable.set(value), background_loop.run(variable.set, value)
        try:
            yield
        finally:
            background_loop.run(variable.reset, there)
            variable.reset(here)

    return setting


@pytest.fixture
def app(make_app):
    return make_app(propagate=[request_id, tenant])


def test_variables_that_are_set_go_into_meta_and_defaults_do_not(task, twin, setting):
    ping = task()(lambda: None)
    assert twin(ping).enqueue().job().meta == {}
    with setting(request_id, "r1"), setting(tenant, None), setting(private, "secret"):
        handles = [twin(ping).enqueue(), *twin(ping).enqueue_many([{}, {}])]
        explicit = twin(ping.using(meta={"request_id": "mine", "n": 1})).enqueue()
    assert [handle.job().meta for handle in handles] == [{"request_id": "r1", "tenant": None}] * 3
    assert explicit.job().meta == {"request_id": "mine", "tenant": None, "n": 1}


def test_they_are_read_at_the_enqueue_and_not_at_using(task, setting):
    with setting(request_id, "earlier"):
        urgent = task()(lambda: None).using(priority=1)
    with setting(request_id, "now"):
        assert urgent.enqueue().job().meta == {"request_id": "now"}


def test_the_handler_the_hooks_and_the_log_see_their_own_jobs_value(make_app, handler, work, caplog, setting):
    seen = []

    @contextmanager
    def around():
        seen.append(("around", request_id.get()))
        yield

    def note_record(record):
        if record.getMessage().startswith("job "):
            seen.append(("log", request_id.get()))
        return True

    def decline():
        seen.append(("handler", request_id.get()))
        request_id.set("changed by the handler")
        raise ValueError

    on_failure = handler(lambda job, error: seen.append(("on_failure", request_id.get())))
    app = make_app(propagate=[request_id], around=around, on_failure=on_failure)
    declining = app.task(name="decline", max_attempts=1)(handler(decline))
    caplog.set_level(logging.INFO, "alkstore")
    caplog.handler.addFilter(note_record)
    try:
        for value, meta in (("r1", {"request_id": "r1"}), ("unset", {}), ("unset", {"other": 1})):
            seen.clear()
            declining.using(meta=meta).enqueue()
            with setting(request_id, "the worker's own"):
                work(app)
            assert seen == [(place, value) for place in ("around", "handler", "log", "on_failure")]
    finally:
        caplog.handler.removeFilter(note_record)


def test_a_job_enqueued_by_a_handler_inherits_the_variables_and_no_other_meta(app, task, work, setting):
    child = task(name="child")(lambda: request_id.get())
    parent = task(name="parent")(lambda: child.enqueue().id)
    with setting(request_id, "r1"):
        handle = parent.using(meta={"note": "the parent's"}).enqueue()
    work(app)
    inherited = child.handle(handle.result(timeout=0))
    assert (inherited.result(timeout=0), inherited.job().meta) == ("r1", {"request_id": "r1"})


def test_the_next_job_on_the_thread_inherits_nothing(app, task, twin, setting):
    @task()
    def read():
        values = [request_id.get(), tenant.get("unset"), private.get()]
        tenant.set("leaked")
        return values

    with setting(request_id, "r1"):
        first = read.using(meta={"private": "not propagated"}).enqueue()
    second = read.enqueue()
    before = dict(copy_context())
    twin(app).run_worker(burst=True, concurrency=1)
    assert [first.result(timeout=0), second.result(timeout=0)] == [["r1", "unset", "unset"], ["unset"] * 3]
    assert dict(copy_context()) == before


def test_a_value_that_meta_cannot_hold_is_refused_by_name(app, task, twin, setting):
    ping = task()(lambda: None)
    with setting(request_id, uuid4()), pytest.raises(InvalidArgument, match=r"request_id.*UUID"):
        twin(ping).enqueue()
    with setting(request_id, "x" * 5000), pytest.raises(InvalidArgument, match="8192"):
        twin(ping.using(meta={"other": "x" * 5000})).enqueue()
    assert app.store.queues() == {}


@pytest.mark.parametrize("bad", [request_id, "request_id", ["request_id"], [request_id, ContextVar("request_id")]])
def test_propagate_takes_variables_with_distinct_names(bad):
    with pytest.raises(InvalidArgument, match="propagate"):
        App("app.db", propagate=bad)
