"""A claim reads only ready rows, whatever else the table holds and whatever its statistics say."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

import alkstore
from alkstore_adapters.common.scripts import ALREADY_ATOMIC, play, script
from alkstore_adapters.postgres.address import Address
from alkstore_adapters.postgres.connecting import Connector
from alkstore_app.services.jobs.claim import try_claim
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.store.settings import check_settings


@pytest.fixture(params=["never analysed", "analysed when empty", "analysed when full"])
def statistics(request):
    return request.param


@pytest.fixture(params=["one statement", "after chores"])
def path(request):
    return request.param


def crowd(database, clock, statistics, path):
    """Fill a queue, and return the operation that claims from it."""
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
        if path == "after chores":
            queue.enqueue(0, delay=1)
            queue.enqueue(0, expires=1)
            clock.advance(1)
        return try_claim(store._ports, ClaimRequest("q", 1, "w", 1), hopeful=True)


def test_on_sqlite(sqlite_database, clock, statistics, path):
    op = crowd(sqlite_database, clock, statistics, path)
    steps, plans = [], []
    with closing(sqlite3.connect(sqlite_database.path)) as connection:

        def execute(sql, arguments):
            plans.extend(row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", arguments))
            connection.set_progress_handler(lambda: steps.append(1), 1)
            cursor = connection.execute(sql, arguments)
            reply = cursor.fetchall() if cursor.description else cursor.rowcount
            connection.set_progress_handler(None, 1)
            return reply

        (job,) = play(script(op, "?", ALREADY_ATOMIC, set()), execute)

    assert job.phase == "processing"
    assert any("SEARCH" in line and "__alkstore_jobs_ready" in line for line in plans)
    assert not [line for line in plans if "SCAN __alkstore_jobs" in line or "TEMP B-TREE" in line]
    assert len(steps) < 3000, "passing over the 1,000 running jobs alone would take more steps"


def test_on_postgres(postgres_database, clock, statistics, path):
    op = crowd(postgres_database, clock, statistics, path)
    nodes = []

    def walk(node):
        nodes.append(node)
        for child in node.get("Plans", ()):
            walk(child)

    with closing(Connector(Address(postgres_database.url), check_settings().unwrap()).connect()) as connection:
        cursor = psycopg.RawCursor(connection)

        def execute(sql, arguments):
            with connection.transaction(force_rollback=True):
                walk(cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", arguments).fetchone()[0][0]["Plan"])
            cursor.execute(sql, arguments, prepare=True)
            return cursor.fetchall() if cursor.description else cursor.rowcount

        with connection.transaction():
            (job,) = play(script(op, "$n", ALREADY_ATOMIC, set()), execute)
            ((scanned, fetched),) = connection.execute(
                "SELECT seq_tup_read, idx_tup_fetch FROM pg_stat_xact_user_tables"
                " WHERE schemaname = %s AND relname = 'jobs'",
                [postgres_database.schema],
            )

    assert job.phase == "processing"
    assert "jobs_ready" in {node.get("Index Name") for node in nodes}
    assert not {"Seq Scan", "Sort", "Bitmap Heap Scan"} & {node["Node Type"] for node in nodes}
    assert scanned == 0
    assert 0 < fetched < 100
