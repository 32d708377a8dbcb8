"""A migration lets others work, can be interrupted, and ends at the schema that a new database gets."""

import json
import subprocess
import sys
from contextlib import closing, nullcontext

import psycopg
import pytest

import alkstore
from alkstore._open import find_engine
from alkstore_adapters.postgres import schema as postgres_schema
from alkstore_adapters.postgres.engine import DIALECT
from alkstore_adapters.postgres.migration_steps import steps as postgres_steps
from alkstore_adapters.sqlite.substrate.migration_steps import steps as sqlite_steps
from alkstore_domain.store.settings import check_settings
from tests.conftest import require_pgbouncer
from tests.support.databases import PostgresDatabase, SqliteDatabase
from tests.support.old_jobs import add_old_jobs
from tests.support.pgbouncer import behind_pgbouncer
from tests.support.processes import Children, StoreAddress, release_together, wait_at_gate
from tests.support.waiting import in_background, start_waiting, wait_until

on_postgres = pytest.mark.parametrize("engine", ["postgres"])
on_sqlite = pytest.mark.parametrize("engine", ["sqlite"])
LATEST = len(DIALECT.migrations)
POSTGRES_LAYOUT = """
    SELECT c.relname::text, concat_ws(' ', a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull,
        a.attcollation, c.reloptions, i.indisvalid, replace(pg_get_indexdef(i.indexrelid), %(schema)s, ''))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid LEFT JOIN pg_index i ON i.indexrelid = c.oid
    WHERE c.relnamespace = to_regnamespace(%(schema)s) AND a.attnum > 0
"""


def layout(database):
    if database.engine == "sqlite":
        return sorted(database.execute("SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_stat%'"))
    return sorted(database.execute(POSTGRES_LAYOUT, {"schema": database.schema}))


def revision(database):
    return database.execute(f"SELECT revision FROM {database.table('meta')}")[0][0]


def migrate(database, **options):
    alkstore.open(database.url, **database.options | options).close()


@pytest.fixture
def fresh_layout(request, engine, tmp_path):
    if engine == "sqlite":
        fresh = SqliteDatabase(tmp_path / "fresh.db")
    else:
        fresh = PostgresDatabase(request.getfixturevalue("postgres_server"))
    migrate(fresh)
    yield layout(fresh)
    if engine == "postgres":
        fresh.execute(f"DROP SCHEMA {fresh.schema} CASCADE")


@pytest.fixture
def large(frozen):
    """Too large for Postgres to index under a lock."""
    add_old_jobs(frozen, postgres_schema.SMALL_TABLE_BYTES // 1000, json.dumps("x" * 1000))
    return frozen


def open_snapshot(database):
    connection = database.connect()
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    return connection


def use_jobs(database):
    connection = database.connect()
    connection.execute(f"SELECT FROM {database.table('jobs')} LIMIT 1")
    return connection


@pytest.mark.parametrize("size", ["frozen", "large"])
def test_a_migrated_schema_equals_a_fresh_one(request, size, database, fresh_layout):
    migrate(request.getfixturevalue(size))
    assert (revision(database), layout(database)) == (LATEST, fresh_layout)


def test_the_script_for_a_dba_gives_the_same_schema(frozen, fresh_layout):
    options = [f"--{name}={value}" for name, value in frozen.options.items()]
    script = subprocess.check_output(
        [sys.executable, "-m", "alkstore", "migrate", "--sql", "--since=1", "--url", frozen.url, *options]
    )
    shell = ["sqlite3", "-bail"] if frozen.engine == "sqlite" else ["psql", "-qX", "-vON_ERROR_STOP=1"]
    if frozen.engine == "postgres":
        assert script.count(b"CREATE INDEX CONCURRENTLY") == 2
        blocker = use_jobs(frozen)
        with subprocess.Popen([*shell, frozen.url], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as psql:
            psql.stdin.write(script)
            psql.stdin.close()
            notice = in_background(psql.stderr.readline)
            with closing(blocker):
                assert b"waiting for a transaction" in notice.result()
            assert psql.wait() == 0
    subprocess.run([*shell, frozen.url], input=script, check=True)  # on Postgres, for a second time
    assert (revision(frozen), layout(frozen)) == (LATEST, fresh_layout)


@on_postgres
def test_a_schemas_name_stays_a_name(postgres_database, engine):
    name = f"{postgres_database.schema}$do$'\\\"; --"
    ports = find_engine(postgres_database.url, check_settings(schema=name).unwrap()).ports
    script = ports.introspection.migration_scripts()[0] + ports.introspection.migration_scripts(online=True)[1]
    try:
        subprocess.run(["psql", "-qX", "-vON_ERROR_STOP=1", postgres_database.url], input=script.encode(), check=True)
        alkstore.open(postgres_database.url, schema=name, migrate=False).close()
    finally:
        postgres_database.execute(f"DROP SCHEMA IF EXISTS {psycopg.sql.Identifier(name).as_string()} CASCADE")


@pytest.mark.parametrize("done", [1, 2, 3, -2, -1])
def test_it_resumes_after_any_step(frozen, fresh_layout, done):
    if frozen.engine == "sqlite":
        script = find_engine(frozen.url, check_settings().unwrap()).ports.introspection.migration_scripts()[1]
        frozen.connect().executescript("".join("".join(step.statements) for step in [*sqlite_steps([script])][:done]))
    else:
        frozen.execute(";".join(step.sql for step in [*postgres_steps(DIALECT.migrations[1], frozen.schema)][:done]))
    assert revision(frozen) == 1
    migrate(frozen)
    assert (revision(frozen), layout(frozen)) == (LATEST, fresh_layout)


@on_postgres
@pytest.mark.parametrize("size", ["frozen", "large"])
def test_an_invalid_index_is_rebuilt(request, size, database, fresh_layout):
    request.getfixturevalue(size)
    with pytest.raises(psycopg.errors.UniqueViolation):
        database.connect(autocommit=True).execute(
            f"CREATE UNIQUE INDEX CONCURRENTLY jobs_fair ON {database.table('jobs')} (queue)"
        )
    migrate(database)
    assert layout(database) == fresh_layout


@on_postgres
@pytest.mark.parametrize("size", ["frozen", "large"])
def test_a_long_transaction_holds_up_only_the_migration_and_is_logged(request, size, database, caplog):
    blocker = use_jobs(request.getfixturevalue(size))
    migration = in_background(migrate, database)
    wait_until(lambda: f"pid {blocker.info.backend_pid} " in caplog.text)
    database.execute(f"SET lock_timeout = '1s'; UPDATE {database.table('jobs')} SET priority = 1 WHERE id = 5")
    assert revision(database) == 1
    blocker.rollback()
    migration.result()
    assert revision(database) == LATEST


@on_postgres
def test_a_small_schema_migrates_inside_the_callers_snapshot(frozen):
    open_snapshot(frozen)
    in_background(migrate, frozen).result()
    assert revision(frozen) == LATEST


@on_postgres
def test_a_large_one_gives_up_and_names_the_transaction(large, monkeypatch):
    monkeypatch.setattr(postgres_schema, "MIGRATION_PATIENCE_S", 0.2)
    own = open_snapshot(large)
    with pytest.raises(alkstore.Busy, match=f"pid {own.info.backend_pid} .*alkstore migrate"):
        migrate(large, busy_timeout_s=0.2)
    assert revision(large) == 1


@on_sqlite
def test_an_opener_outwaits_another_migration_past_its_busy_timeout(frozen):
    other = frozen.connect(isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(alkstore.Busy):  # no migration has begun, so this may be the caller's own transaction
        migrate(frozen, busy_timeout_s=0)
    other.executescript("ALTER TABLE __alkstore_jobs ADD COLUMN source TEXT; BEGIN IMMEDIATE")
    opening = start_waiting(migrate, frozen, busy_timeout_s=0)
    other.execute("COMMIT")
    opening.result()
    assert revision(frozen) == LATEST


def open_and_enqueue(parent, address):
    wait_at_gate(parent)
    with address.open() as store:
        return store.queue("new").enqueue(1)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "pooled"), [("sqlite", False), ("postgres", False), ("postgres", True)])
def test_sixteen_processes_start_it_at_once(large, fresh_layout, pooled):
    if pooled:
        require_pgbouncer()
    with behind_pgbouncer(large) if pooled else nullcontext(), Children() as children:
        openers = [children.start(open_and_enqueue, StoreAddress(large.url, large.options)) for _ in range(16)]
        release_together(openers)
        assert len({opener.result() for opener in openers}) == 16
    assert layout(large) == fresh_layout


@pytest.mark.slow
@on_postgres
def test_it_resumes_after_a_kill_that_leaves_a_build_running_in_the_server(large, fresh_layout):
    building = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'CREATE INDEX CONC%' AND wait_event = 'virtualxid'"
    with Children() as children:
        victim = children.start(open_and_enqueue, StoreAddress(large.url, large.options))
        earlier = open_snapshot(large)
        release_together([victim])
        wait_until(lambda: "is waiting" in victim.stderr)
        later = open_snapshot(large)  # too late for the migration to see it, so it is the build that waits
        earlier.rollback()
        wait_until(lambda: large.execute(building))
        victim.kill()
    resumed = start_waiting(migrate, large)
    later.rollback()
    resumed.result()
    assert layout(large) == fresh_layout
