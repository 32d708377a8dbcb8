"""`tx=` on another database that also has our tables."""

import threading
from contextlib import closing

import psycopg
import pytest

import alkstore
from tests.support.databases import SqliteDatabase
from tests.support.jobs import payloads
from tests.support.waiting import wait_until


@pytest.fixture
def other_url(request, database, tmp_path):
    if database.engine == "sqlite":
        yield str(tmp_path / "other.db")
        return
    admin = request.getfixturevalue("postgres_admin")
    admin.execute(f"CREATE DATABASE {database.user_schema}")
    yield f"{database.url}&dbname={database.user_schema}"
    admin.execute(f"DROP DATABASE {database.user_schema} WITH (FORCE)")


def enqueue_twice(store, tx):
    for payload in ("first", "second"):
        store.queue("emails").enqueue(payload, tx=tx)
    tx.commit()


def wait_for_comparisons():
    wait_until(lambda: all(thread.name != "alkstore-identity" for thread in threading.enumerate()))


def test_another_database_gets_one_warning_that_names_both(other_url, open_store, connect, database, caplog):
    other = open_store(other_url)
    for _ in range(2):
        enqueue_twice(other, connect())

    (warning,) = caplog.messages
    names = ("app.db", "other.db") if database.engine == "sqlite" else ("'postgres:", database.user_schema)
    assert warning.index(names[0]) < warning.index("but the store is on") < warning.index(names[1])
    assert payloads(other.queue("emails")) == []


@pytest.fixture(autouse=True)
def tables(database):
    alkstore.open(database.url, **database.options).close()


def test_the_stores_own_database_gets_no_warning(store, connect, caplog):
    enqueue_twice(store, connect())
    wait_for_comparisons()
    assert not caplog.messages


@pytest.mark.parametrize(("engine", "api"), [("sqlite", "sync")])
def test_a_new_sqlite_connection_does_not_inherit_the_answer_of_a_dropped_one(store, database, tmp_path, caplog):
    other = SqliteDatabase(tmp_path / "other.db")
    alkstore.open(other.url).close()
    for place in (database, database, database, other):
        with closing(place._connect()) as connection:
            enqueue_twice(store, connection)
        del connection  # so that the next one can have its address
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(("engine", "api"), [("sqlite", "sync")])
def test_a_sqlite_connection_is_asked_once(store, connect):
    tx, statements = connect(), []
    tx.set_trace_callback(statements.append)
    enqueue_twice(store, tx)
    assert sum("database_list" in statement for statement in statements) == 1


@pytest.mark.parametrize(("engine", "api"), [("postgres", "sync")])
def test_a_postgres_connection_is_asked_once(store, connect, tmp_path):
    tx, path = connect(prepare_threshold=None), tmp_path / "trace"
    with path.open("w") as trace:
        tx.pgconn.trace(trace.fileno())
        enqueue_twice(store, tx)
        tx.pgconn.untrace()
    assert path.read_text(errors="replace").count("pg_postmaster_start_time") == 1


@pytest.mark.parametrize("engine", ["postgres"])
def test_the_same_name_on_another_server_gets_the_warning(open_store, connect, own_cluster, caplog):
    tx = connect()
    with psycopg.connect(own_cluster.url, autocommit=True) as admin:
        if (name := tx.info.dbname) != "postgres":
            admin.execute(f'CREATE DATABASE "{name}"')
    enqueue_twice(open_store(f"{own_cluster.url}?dbname={name}"), tx)
    wait_for_comparisons()
    (warning,) = caplog.messages
    assert f"port {own_cluster.port}," in warning.partition("but the store is on")[2]


@pytest.mark.parametrize(("engine", "api"), [("postgres", "sync")])
def test_a_restarted_server_is_not_another(open_store, own_cluster, caplog):
    store = open_store(own_cluster.url)
    own_cluster.restart()
    with psycopg.connect(own_cluster.url) as tx:
        enqueue_twice(store, tx)
    wait_for_comparisons()
    assert "tx=" not in caplog.text
