"""Each workflow is written once, with `await job.step(...)`. With `api` at "sync" it runs as a plain function."""

from functools import partial

import pytest

from tests.contract.tasks.conftest import app, drain, handler, make_app, task, twin, work  # noqa: F401
from tests.support.workflows import AsyncCalls, SyncCalls, blocking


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
