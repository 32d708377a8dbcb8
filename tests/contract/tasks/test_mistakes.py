"""The slips that newcomers make are refused, with the cure."""

import sqlite3
import traceback
import uuid
from contextlib import closing

import psycopg
import pytest

import alkstore
from alkstore import App, DatabaseError, InvalidArgument
from tests.support.blocking import unwrap

pytestmark = pytest.mark.contract(version="1.0.0", adr=12)


def noop():
    """Does nothing."""


@pytest.fixture
def elsewhere(engine, tmp_path, request):
    """The URL of another database on the same engine."""
    if engine == "sqlite":
        yield str(tmp_path / "elsewhere.db")
        return
    admin, name = request.getfixturevalue("postgres_admin"), f"test_{uuid.uuid4().hex[:12]}"
    base, _, query = request.getfixturevalue("postgres_server").partition("?")
    admin.execute(f"CREATE DATABASE {name}")
    yield f"{base.rpartition('/')[0]}/{name}?{query}"
    admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.direct
def test_under_an_override_a_connection_to_the_usual_database_is_refused(elsewhere, app, task, twin, connect):
    declared = task()(noop)
    app.open()
    connection = connect()
    with app.override(elsewhere), pytest.raises(InvalidArgument, match="point both at one database"):
        twin(declared.using(tx=unwrap(connection))).enqueue()
    connection.commit()
    assert app.store.queues() == {}


def test_under_an_override_a_connection_to_its_database_commits_or_rolls_back(app, database, task, twin, connect):
    declared = task()(noop)
    with app.override(database.url):
        connection = connect()
        twin(declared.using(tx=unwrap(connection))).enqueue()
        connection.rollback()
        kept = twin(declared.using(tx=unwrap(connection))).enqueue()
        connection.commit()
        assert [job.id for job in app.store.queue("default").jobs()] == [kept.id]


@pytest.mark.direct
@pytest.mark.parametrize("api", ["sync"])
def test_a_connection_to_a_database_without_our_tables_is_named_as_that(elsewhere, store, engine):
    with (
        closing((sqlite3 if engine == "sqlite" else psycopg).connect(elsewhere)) as connection,
        pytest.raises(DatabaseError, match="must be on the database that the store was opened on"),
    ):
        store.queue("q").enqueue(1, tx=connection)


@pytest.mark.parametrize("engine", ["postgres"])
def test_sqlites_placeholders_on_postgres(store):
    with pytest.raises(DatabaseError, match="as %s"), store.transaction() as tx:
        tx.execute("SELECT ?", (1,))


@pytest.mark.parametrize("options", [{"tx": object()}, {"delay": 60}])
def test_using_is_for_enqueueing(app, task, twin, options):
    declared = task()(noop)
    with pytest.raises(InvalidArgument, match=r"call enqueue\(\)"):
        declared.using(**options)()
    with pytest.raises(InvalidArgument, match=rf"write \.using\({min(options)}="):
        twin(declared).enqueue(**options)
    assert app.store.queues() == {}


def test_an_unknown_option_gets_the_known_ones(app, store):
    for call, known in (
        (lambda: App(pool=1), "pool_size"),
        (lambda: app.task(retries=1)(noop), "max_attempts, name"),
        (lambda: app.task(noop).using(countdown=1), "delay"),
        (lambda: store.queue("q", timeout=1), "visibility_timeout_s"),
        (lambda: store.queue("q").enqueue(1, eta=1), "run_at"),
    ):
        with pytest.raises(TypeError, match=f"there is no option .*{known}"):
            call()


def test_a_traceback_names_an_error_as_it_is_imported():
    assert traceback.format_exception_only(alkstore.Busy("x")) == ["alkstore.Busy: x\n"]
