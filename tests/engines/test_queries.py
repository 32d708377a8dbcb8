"""The named SQL is checked as it loads, and every statement is used and valid."""

import itertools
import re
from collections import defaultdict

import pytest
from psycopg.pq import ExecStatus

import alkstore
from alkstore_adapters.common import queries
from alkstore_adapters.common.queries import Statement
from alkstore_adapters.postgres import engine as postgres
from alkstore_adapters.sqlite import engine as sqlite
from alkstore_app.api.store import runtime_of


@pytest.fixture
def dialect(engine):
    return {"sqlite": sqlite, "postgres": postgres}[engine].DIALECT


def test_every_statement_is_used(dialect):
    assert dialect.used == dialect.templates.keys()


def test_only_a_statement_that_says_so_writes_or_locks(dialect):
    for name, kind, text in dialect.templates.values():
        if kind == "reads":
            assert not re.search(r"INSERT|UPDATE|DELETE|skip_locked|for_update|for_share", text), name
        elif text.startswith("SELECT") and name != "notify":
            assert kind == "locks", name


@pytest.mark.parametrize("manual_clock", [True, False])
def test_the_database_can_prepare_every_statement(database, clock, manual_clock):
    with alkstore.open(database.url, clock=clock if manual_clock else None, **database.options) as store:
        sql = runtime_of(store).engine._sql
    connection = database.connect()
    for name, query in sql.items():
        text, arguments = Statement(query, defaultdict(int)).bind("?" if database.engine == "sqlite" else "$n")
        assert text.startswith(f"/* alkstore:{name} */ ")
        if database.engine == "sqlite":
            connection.execute(f"EXPLAIN {text}", arguments)
        else:
            result = connection.pgconn.prepare(b"", text.encode())
            assert result.status == ExecStatus.COMMAND_OK, (name, result.error_message)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("-- name: a (reads)\nSELECT {later};", r"a has the unknown tokens \['later'\]"),
        ("-- name: a (reads)\nSELECT 1 FROM {@job};", r"unknown tokens \['@job'\]"),
        ("-- name: a (reads)\nSELECT 1;\n-- name: a (writes)\nSELECT 2;", "two SQL statements are named a"),
        ("-- name: a\nSELECT 1;", "expected `name"),
        ("-- name: a (reads)\nSELECT 1;\n-- nmae: b (reads)\nSELECT 2;", "one SQL statement"),
    ],
)
def test_a_mistake_in_a_file_is_refused(source, problem):
    with pytest.raises(ValueError, match=problem):
        queries.parse([source], {"now", "@jobs"})


def test_a_misspelt_name_is_refused_as_the_dialect_loads(monkeypatch):
    read = queries._read
    monkeypatch.setattr(queries, "_read", lambda *at: [t.replace('["get_job"]', '["get_jbo"]') for t in read(*at)])
    with pytest.raises(ValueError, match=r"no SQL statement named.*get_jbo"):
        queries.Dialect("alkstore_adapters.sqlite", "", sqlite.DIALECT.tokens)


def test_options_do_not_multiply_prepared_statements(postgres_database):
    options = {"delay": 5, "expires": 9, "concurrency_key": "k", "priority": 1}
    with alkstore.open(postgres_database.url, pool_size=1, **postgres_database.options) as store:
        for size in range(len(options) + 1):
            for chosen in itertools.combinations(options.items(), size):
                store.queue("q").enqueue(0, **dict(chosen))
        with store.transaction() as tx:
            assert tx.execute("SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'INSERT'") == [(2,)]


def test_a_batch_tells_a_lost_claim_from_a_new_one_on_the_same_job(store, clock):
    queue = store.queue("q", visibility_timeout_s=1, done_retention_s=60)
    job_id = queue.enqueue(0)
    lost = queue.claim()
    clock.advance(2)
    held = queue.claim()
    assert queue.ack_batch([held, lost]) == 1
    assert [job.id for job in queue.jobs(state="done")] == [job_id]
