"""Every runner refuses a step that it does not know, and a lock outside a transaction, and writes nothing."""

import asyncio

import pytest

import alkstore
from alkstore_app.api.store import runtime_of
from alkstore_domain.jobs.options import Alike, NewJob
from alkstore_domain.ports.runner import ATOMIC, EngineStep


def forgets_from(ports):
    yield ATOMIC
    yield from ports.inserts.insert(Alike(NewJob("q"), ["1"]))
    yield ports.jobs.delete([1])


def yields_an_unknown_step(ports):
    yield ATOMIC
    yield from ports.inserts.insert(Alike(NewJob("q"), ["1"]))
    yield EngineStep()


def reads_and_then_yields_nothing(ports):
    yield from ports.now()
    yield


def locks_outside_a_transaction(ports):
    yield from ports.jobs.lock("q", [1])
    yield from ports.inserts.insert(Alike(NewJob("q"), ["1"]))


MISTAKES = {
    forgets_from: (TypeError, "calls another with `yield from`"),
    yields_an_unknown_step: (TypeError, "is not a step"),
    reads_and_then_yields_nothing: (TypeError, "None is not a step"),
    locks_outside_a_transaction: (AssertionError, "lock_jobs takes locks"),
}


def run_sync(database, mistake, where, **options):
    with alkstore.open(database.url, **database.options, **options) as store:
        runtime = runtime_of(store)
        if where == "store.transaction()":
            with store.transaction() as tx:
                runtime.run(mistake(runtime.ports), tx)
        connection = database.connect() if where == "borrowed" else None
        try:
            runtime.run(mistake(runtime.ports), connection)
        finally:
            if connection is not None:
                connection.commit()


async def run_async(database, mistake, where):
    async with await alkstore.aopen(database.url, **database.options) as store:
        runtime = runtime_of(store)
        if where == "store.transaction()":
            async with store.transaction() as tx:
                await runtime.run(mistake(runtime.ports), tx)
        connection = await database.aconnect() if where == "borrowed" else None
        try:
            await runtime.run(mistake(runtime.ports), connection)
        finally:
            if connection is not None:
                await connection.commit()
                await connection.close()


@pytest.mark.parametrize("where", ["own", "store.transaction()", "borrowed"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistaken_operation_fails_and_writes_nothing(database, api, mistake, where):
    error, message = MISTAKES[mistake]
    with pytest.raises(error, match=message):
        run_sync(database, mistake, where) if api == "sync" else asyncio.run(run_async(database, mistake, where))
    assert database.execute(f"SELECT count(*) FROM {database.table('jobs')}") == [(0,)]


def test_the_transaction_that_a_pooler_needs_does_not_hide_a_missing_atomic(postgres_database):
    with pytest.raises(AssertionError, match="takes locks"):
        run_sync(postgres_database, locks_outside_a_transaction, "own", pooler=True)
