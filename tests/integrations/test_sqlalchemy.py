"""`tx=` with SQLAlchemy's sessions and connections, on each driver."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import alkstore
from alkstore import InvalidArgument
from tests.integrations.orm_cases import OrmCases
from tests.support.blocking import Blocking, unwrap
from tests.support.jobs import payloads

DRIVERS = [
    ("sqlite", "sync", "pysqlite"),
    ("sqlite", "async", "aiosqlite"),
    ("postgres", "sync", "psycopg"),
    ("postgres", "sync", "psycopg2"),
    ("postgres", "async", "psycopg"),
    ("postgres", "async", "asyncpg"),
]
# An application must keep its own driver from reusing prepared statements there.
BEHIND_A_POOLER = {
    "psycopg": {"prepare_threshold": None},
    "asyncpg": {
        "statement_cache_size": 0,
        "prepared_statement_cache_size": 0,
        "prepared_statement_name_func": lambda: f"test_{uuid.uuid4().hex}",
    },
}
on_each_driver = pytest.mark.parametrize(("engine", "api", "driver"), DRIVERS)


@pytest.fixture(params=["session", "scoped", "connection"])
def kind(request):
    return request.param


@pytest.fixture
def borrow(database, api, driver, kind, background_loop):
    """Opens a session or connection, with these options for its engine."""
    if database.engine == "sqlite":
        url, arguments = f"sqlite+{driver}:///{database.path}", {}
    else:
        url, arguments = make_url(database.url).set(drivername=f"postgresql+{driver}"), {}
        if driver == "asyncpg":
            url = url.difference_update_query(["options", "sslmode"])
            arguments = {"server_settings": {"search_path": database.user_schema}}
        if database.options.get("pooler"):
            arguments = BEHIND_A_POOLER.get(driver, {})

    def blocking(**options):
        bind = create_engine(url, connect_args=arguments, **options)
        opened.callback(bind.dispose)
        if kind == "connection":
            return bind.connect()
        return Session(bind) if kind == "session" else scoped_session(sessionmaker(bind))

    def awaited(**options):
        bind = create_async_engine(url, connect_args=arguments, **options)
        opened.callback(background_loop.run, bind.dispose)
        if kind == "connection":
            return background_loop.call(bind.connect)
        scoped = async_scoped_session(async_sessionmaker(bind), asyncio.current_task)
        return Blocking(AsyncSession(bind) if kind == "session" else scoped, background_loop)

    def borrow(**options):
        tx = blocking(**options) if api == "sync" else awaited(**options)
        opened.callback(tx.close)
        return tx

    with ExitStack() as opened:
        yield borrow


@on_each_driver
class TestSqlAlchemy(OrmCases):
    @pytest.fixture
    def orm(self, store, borrow, api, background_loop):
        tx = borrow()

        def block(name):
            if api == "sync":
                return getattr(tx, name)()
            # Awaiting it would start it, and then it could not be entered.
            (unstarted,) = background_loop.run(lambda: [getattr(unwrap(tx), name)()])
            return Blocking(unstarted, background_loop)

        return SimpleNamespace(
            tx=tx,
            execute=lambda sql: tx.execute(text(sql)).close(),
            transaction=lambda: block("begin"),
            savepoint=lambda: block("begin_nested"),
        )

    @pytest.fixture
    def autocommitting(self, store, borrow):
        return borrow(isolation_level="AUTOCOMMIT")

    def test_our_write_begins_the_transaction_if_the_caller_has_not(self, queue, borrow):
        tx = borrow()
        for outcome in ["rollback", "commit", "close"]:
            queue.enqueue_many([outcome, outcome], tx=tx)
            getattr(tx, outcome)()
        assert payloads(queue) == ["commit", "commit"]

    def test_a_store_of_the_other_api_refuses_it(self, database, api, borrow, background_loop):
        if api == "sync":
            other = background_loop.call(alkstore.aopen, database.url, **database.options)
        else:
            other = alkstore.open(database.url, **database.options)
        with other, pytest.raises(InvalidArgument, match="sync"):
            other.queue("emails").enqueue("x", tx=unwrap(borrow()))


@pytest.mark.parametrize(("api", "kind"), [("async", "session")])
@pytest.mark.parametrize(("engine", "driver"), [("sqlite", "aiosqlite"), ("postgres", "asyncpg")])
def test_the_sync_session_inside_an_async_one_works_only_under_run_sync(database, borrow):
    with alkstore.open(database.url, **database.options) as store:
        queue, session = store.queue("emails"), borrow()
        with pytest.raises(InvalidArgument, match="async"):
            queue.enqueue("outside", tx=session.sync_session)
        session.run_sync(lambda inner: queue.enqueue("inside", tx=inner))
        session.commit()
        assert payloads(queue) == ["inside"]


@pytest.mark.parametrize("api", ["sync"])
def test_a_session_with_no_single_database_is_refused_with_the_remedy(store):
    with Session() as session, pytest.raises(InvalidArgument, match=r"session\.connection\("):
        store.queue("emails").enqueue("x", tx=session)


def test_neither_orm_is_imported_even_to_refuse_a_connection(database):
    program = f"""
import sys, alkstore, alkstore.testing
with alkstore.open({database.url!r}, **{database.options!r}) as store:
    try:
        store.queue("emails").enqueue("x", tx=object())
    except alkstore.InvalidArgument:
        print(sorted({{"sqlalchemy", "django", "asyncpg", "psycopg2", "greenlet"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
