"""Each workflow is written once, with `await job.step(...)`. With `api` at "sync" it runs as a plain function."""

import inspect
from contextlib import asynccontextmanager
from functools import partial

import pytest

import alkstore
from tests.contract.tasks.conftest import app, drain, handler, make_app, task, twin, work  # noqa: F401


def blocking(function):
    """The sync form of an async function whose awaits never suspend."""
    if not inspect.iscoroutinefunction(function):
        return function

    def call(*args, **kwargs):
        try:
            function(*args, **kwargs).send(None)
        except StopIteration as returned:
            return returned.value
        raise AssertionError("the function needs an event loop")

    call.__name__, call.__signature__ = function.__name__, inspect.signature(function)
    return call


class SyncCalls:
    def __init__(self, app):  # noqa: F811
        self._app = app

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            return getattr(alkstore.current_job(), name)(*map(blocking, args), **kwargs)

        return call

    @asynccontextmanager
    async def transaction(self):
        with self._app.store.transaction() as tx:
            yield tx


class AsyncCalls(SyncCalls):
    def __getattr__(self, name):
        return getattr(alkstore.current_job(), f"a{name}")

    def transaction(self):
        return self._app.astore.transaction()


@pytest.fixture
def job(app, api):  # noqa: F811
    """The current job's calls in the API under test, and `transaction()`."""
    return SyncCalls(app) if api == "sync" else AsyncCalls(app)


@pytest.fixture
def workflow(app, api):  # noqa: F811
    """Like `app.task`, for an async function that uses `job`."""

    def workflow(function=None, *, on=app, **options):
        if function is None:
            return partial(workflow, on=on, **options)
        options = {"name": function.__name__, "retry_delays": [1], **options}
        return on.task(**options)(blocking(function) if api == "sync" else function)

    return workflow


@pytest.fixture
def ran():
    """Where steps note that they ran: `job.step("a", ran.append, "a")`."""
    return []


@pytest.fixture
def queue(app):  # noqa: F811
    return app.store.queue("default")
