"""Writing a workflow once for both APIs, and shorthands for reading one."""

import inspect
from contextlib import asynccontextmanager

import alkstore

TABLES = ("steps", "signals", "children", "awaited")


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
    def __init__(self, app):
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


async def awaited(value):
    return await value if inspect.isawaitable(value) else value


def names(handle):
    return [step.name for step in handle.steps()]


def outcome(handle):
    """The result of a job that must be done already."""
    job = handle.job()
    assert job.state == "done", (job, job.waiting_for, job.last_error)
    return handle.result()


def cause_of_death(handle):
    job = handle.job()
    assert job.state == "dead", (job, job.waiting_for, job.last_error)
    return job.last_error


def stored_rows(database):
    """How many rows the workflows' tables hold in all."""
    counts = " + ".join(f"(SELECT count(*) FROM {database.table(table)})" for table in TABLES)
    return database.execute(f"SELECT {counts}")[0][0]


def throw(error):
    raise error
