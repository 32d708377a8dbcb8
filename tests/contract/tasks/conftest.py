"""With `api` at "async", `twin` calls the methods prefixed `a` and `handler` declares `async def` functions."""

from contextlib import ExitStack
from functools import partial, wraps

import pytest

import alkstore


class AsyncTwin:
    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        return partial(self._loop.run, getattr(self._target, f"a{name}"))


@pytest.fixture
def twin(api, background_loop):
    return lambda target: target if api == "sync" else AsyncTwin(target, background_loop)


@pytest.fixture
def handler(api):
    def as_async(function):
        @wraps(function)
        async def awaited(*args, **kwargs):
            return function(*args, **kwargs)

        return awaited

    return as_async if api == "async" else lambda function: function


@pytest.fixture
def make_app(database, clock, background_loop):
    with ExitStack() as made:

        def make_app(url=database.url, **options):
            app = alkstore.App(url, **{"clock": clock, **database.options, **options})
            made.callback(app.close)
            return app

        yield make_app


@pytest.fixture
def app(make_app):
    return make_app()


@pytest.fixture
def task(app, handler):
    return lambda **options: lambda function: app.task(**options)(handler(function))


@pytest.fixture
def drain(app, twin):
    return twin(app).drain


@pytest.fixture(params=["drain", "worker"])
def work(request, twin):
    """Runs all that is ready, in each of the two ways that must agree."""
    if request.param == "drain":
        return lambda app: twin(app).drain(raise_errors=False)
    return lambda app: twin(app).run_worker(burst=True)
