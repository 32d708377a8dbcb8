"""The caller's connection is refused, lost, or in a two-phase transaction."""

from contextlib import ExitStack

import pytest
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from alkstore_app.admin import Admin
from alkstore_domain.errors import Disconnected
from tests.support.blocking import Blocking
from tests.support.jobs import payloads
from tests.support.postgres import free_port

on_each_driver = pytest.mark.parametrize(
    ("api", "driver"), [("sync", "psycopg"), ("sync", "psycopg2"), ("async", "psycopg"), ("async", "asyncpg")]
)


@pytest.fixture
def open_session(cluster, api, driver, background_loop):
    def open_session(port=cluster.port, **options):
        url = make_url(cluster.url).set(drivername=f"postgresql+{driver}", port=port)
        if api == "sync":
            opened.callback((bind := create_engine(url)).dispose)
            session = Session(bind, **options)
        else:
            opened.callback(background_loop.run, (bind := create_async_engine(url)).dispose)
            session = Blocking(AsyncSession(bind, **options), background_loop)
        opened.callback(session.close)
        return session

    with ExitStack() as opened:
        yield open_session


@pytest.fixture
def two_phase(cluster, database):
    if database.execute("SHOW max_prepared_transactions") == [("0",)]:
        database.connect(autocommit=True).execute("ALTER SYSTEM SET max_prepared_transactions = 2")
        cluster.restart()


@on_each_driver
def test_a_refused_connection_is_disconnected(live_store, open_session):
    with pytest.raises(Disconnected):
        live_store.queue("emails").enqueue("x", tx=open_session(port=free_port()))


@on_each_driver
@pytest.mark.parametrize("fault", ["terminated", "crashed"])
def test_a_lost_connection_is_disconnected(live_store, open_session, cluster, database, fault):
    queue, session = live_store.queue("emails"), open_session()
    queue.enqueue("lost", tx=session)
    if fault == "terminated":
        database.execute("SELECT pg_terminate_backend(%s, 10000)", [session.scalar(text("SELECT pg_backend_pid()"))])
    else:
        cluster.restart("immediate")

    with pytest.raises(Disconnected):
        queue.enqueue("refused", tx=session)

    session.rollback()
    queue.enqueue("kept", tx=session)
    session.commit()
    assert payloads(queue) == ["kept"]


@pytest.mark.parametrize(("api", "driver"), [("sync", "psycopg"), ("sync", "psycopg2"), ("async", "psycopg")])
def test_a_two_phase_session_commits_and_a_waiter_finds_its_work(two_phase, live_store, open_session):
    queue, stream, session = live_store.queue("emails"), live_store.stream("orders"), open_session(twophase=True)
    queue.enqueue("lost", tx=session)
    session.rollback()
    queue.enqueue("kept", tx=session)
    stream.publish("placed", tx=session)
    session.commit()

    assert queue.claim(timeout=10).payload == "kept"
    assert queue.claim() is None
    assert [event.payload for event in stream.read_since(0)] == ["placed"]


def test_psycopgs_own_two_phase_transaction(two_phase, live_store, connect):
    queue, tx = live_store.queue("emails"), connect()
    tx.tpc_begin("order 42")
    queue.enqueue("kept", tx=tx)
    tx.tpc_prepare()
    assert payloads(queue) == []
    tx.tpc_commit()
    assert payloads(queue) == ["kept"]


@pytest.mark.parametrize("api", ["sync"])
def test_the_doctor_finds_a_prepared_transaction(two_phase, live_store, connect):
    admin, tx = Admin(live_store), connect()
    tx.tpc_begin("order's")
    tx.tpc_prepare()
    prepared = admin._run(admin._ports.introspection.status()).oldest_prepared
    tx.tpc_rollback()
    assert prepared.quoted_id == "'order''s'"
    assert prepared.age > 0
