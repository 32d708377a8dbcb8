"""A claim or an edit reads only its own rows, whatever else the table holds and whatever its statistics say."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

import alkstore
from alkstore_adapters.common.execution import ALREADY_ATOMIC, program
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.claim import try_claim
from alkstore_app.services.jobs.edit import edit_jobs
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.ports.runner import drive
from alkstore_domain.store.settings import check_settings


@pytest.fixture(params=["never analysed", "analysed when empty", "analysed when full"])
def statistics(request):
    return request.param


@pytest.fixture(params=["fast path", "slow path"])
def path(request):
    return request.param


def crowd(database, clock, statistics, path=None):
    """Fill a queue, and return the store's ports."""
    with alkstore.open(database.url, clock=clock, **database.options) as store:
        queue = store.queue("q", done_retention_s=3600)
        queue.enqueue(0)
        if statistics == "analysed when empty":
            database.execute(f"ANALYZE {database.table('jobs')}")
        queue.enqueue_many(range(8000))
        queue.enqueue_many(range(4000), delay=3600, priority=9)
        store.queue("other").enqueue_many(range(2000), priority=9)
        queue.ack_batch(queue.claim_batch(2000)[:1000])
        queue.ack_batch(queue.claim_batch(1))  # steps over what the last claim left dead in the index
        if statistics == "analysed when full":
            database.execute(f"ANALYZE {database.table('jobs')}")
        if path == "slow path":
            queue.enqueue(0, delay=1)
            queue.enqueue(0, expires=1)
            clock.advance(1)
        return runtime_of(store).ports


def run_on_sqlite(database, op):
    """Returns the operation's result, the lines of its plans, and how many steps SQLite took."""
    steps, plans = [], []
    with closing(sqlite3.connect(database.path)) as connection:

        def execute(request):
            sql, arguments = request
            plans.extend(row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", arguments))
            connection.set_progress_handler(lambda: steps.append(1), 1)
            cursor = connection.execute(sql, arguments)
            reply = cursor.fetchall() if cursor.description else cursor.rowcount
            connection.set_progress_handler(None, 1)
            return reply

        return drive(program(op, "?", ALREADY_ATOMIC, set()), execute), plans, len(steps)


def run_on_postgres(database, op):
    """Returns the operation's result and the indexes that it used. It must not scan, sort or read many jobs."""
    nodes = []

    def walk(node):
        nodes.append(node)
        for child in node.get("Plans", ()):
            walk(child)

    with closing(ConnectionFactory(Address(database.url), check_settings().unwrap()).connect()) as connection:
        cursor = psycopg.RawCursor(connection)

        def execute(request):
            sql, arguments = request
            with connection.transaction(force_rollback=True):
                walk(cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", arguments).fetchone()[0][0]["Plan"])
            cursor.execute(sql, arguments, prepare=True)
            return cursor.fetchall() if cursor.description else cursor.rowcount

        with connection.transaction():
            result = drive(program(op, "$n", ALREADY_ATOMIC, set()), execute)
            ((scanned, fetched),) = connection.execute(
                "SELECT seq_tup_read, idx_tup_fetch FROM pg_stat_xact_user_tables"
                " WHERE schemaname = %s AND relname = 'jobs'",
                [database.schema],
            )

    assert not {"Seq Scan", "Sort", "Bitmap Heap Scan"} & {node["Node Type"] for node in nodes}
    assert scanned == 0
    assert 0 < fetched < 100
    return result, {node["Index Name"] for node in nodes if "Index Name" in node}


def claim(ports):
    return try_claim(ports, ClaimRequest("q", 1, "w", 1), expect_work=True)


def cancel(ports):
    return edit_jobs(ports, "q", [5000, 5001], transitions.cancel)


def test_a_claim_on_sqlite(sqlite_database, clock, statistics, path):
    (job,), plans, steps = run_on_sqlite(sqlite_database, claim(crowd(sqlite_database, clock, statistics, path)))
    assert job.phase == "processing"
    assert any("SEARCH" in line and "__alkstore_jobs_ready" in line for line in plans)
    assert not [line for line in plans if "SCAN __alkstore_jobs" in line or "TEMP B-TREE" in line]
    assert steps < 3000, "passing over the 1,000 running jobs alone would take more steps"


def test_a_claim_on_postgres(postgres_database, clock, statistics, path):
    (job,), indexes = run_on_postgres(postgres_database, claim(crowd(postgres_database, clock, statistics, path)))
    assert job.phase == "processing"
    assert "jobs_ready" in indexes


def test_a_workers_acks_use_the_primary_key_on_postgres(postgres_database, clock, statistics):
    ports = crowd(postgres_database, clock, statistics)
    running, _ = run_on_postgres(postgres_database, try_claim(ports, ClaimRequest("q", 5, "w", 1), expect_work=True))
    turn = ports.ack_and_claim(list(map(transitions.ack, running)), ClaimRequest("q", 5, "w", 2))
    (written, claimed), indexes = run_on_postgres(postgres_database, turn)
    assert (len(written.applied), len(claimed)) == (5, 5)
    assert {"jobs_pkey", "jobs_ready"} <= indexes


def test_an_edit_uses_the_primary_key_on_sqlite(sqlite_database, clock, statistics):
    changed, plans, steps = run_on_sqlite(sqlite_database, cancel(crowd(sqlite_database, clock, statistics)))
    assert changed == 2
    assert all("INTEGER PRIMARY KEY" in line for line in plans if "__alkstore_jobs" in line)
    assert steps < 1000


def test_an_edit_uses_the_primary_key_on_postgres(postgres_database, clock, statistics):
    assert run_on_postgres(postgres_database, cancel(crowd(postgres_database, clock, statistics))) == (2, {"jobs_pkey"})
