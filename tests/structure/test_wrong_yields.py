"""A procedure that yields the wrong thing fails at once. `tests/typing/steps.py` has the same mistakes for mypy."""

import asyncio

import pytest

import alkstore
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.runner import ATOMIC

JOBS = [NewJob("q")]


@pytest.fixture
def drive(database, api):
    """Runs `procedure(ports)` on a new store."""

    def blocking(procedure):
        with alkstore.open(database.url, **database.options) as store:
            return runtime_of(store).drive(procedure(runtime_of(store).ports))

    async def from_asyncio(procedure):
        async with await alkstore.aopen(database.url, **database.options) as store:
            return await runtime_of(store).drive(procedure(runtime_of(store).ports))

    return blocking if api == "sync" else lambda procedure: asyncio.run(from_asyncio(procedure))


def yields_an_operation(ports):
    return (yield enqueue(ports, JOBS))


def runs_an_operations_steps(ports):
    yield from enqueue(ports, JOBS)


def yields_atomic(ports):
    yield ATOMIC
    yield enqueue(ports, JOBS)


def yields_a_procedure(ports):
    yield yields_an_operation(ports)


def test_a_procedure_runs_an_operation_by_yielding_it(drive, live_store):
    assert drive(yields_an_operation) == [live_store.queue("q").claim().id]


@pytest.mark.parametrize("procedure", [runs_an_operations_steps, yields_atomic, yields_a_procedure])
def test_a_wrong_yield_raises_and_writes_nothing(drive, live_store, procedure):
    with pytest.raises(TypeError, match="is not a step that can be yielded here"):
        drive(procedure)
    assert live_store.queue("q").jobs() == []
