"""A claim under fair keys or order keys does a bounded amount of work, whatever the backlog and the statistics."""

from contextlib import closing

import psycopg
import pytest

import alkstore
from alkstore_adapters.common.execution import ALREADY_ATOMIC, program
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_app.api.store import runtime_of
from alkstore_domain.jobs.keys import ORDER_PREFIX
from alkstore_domain.ports.runner import drive
from alkstore_domain.store.settings import check_settings
from tests.engines.test_claim_plans import claim, run_on_sqlite

BACKLOG = 3000


def tenants(queue):
    for tenant in "abc":
        queue.enqueue_many(range(BACKLOG), fair_key=tenant)
    return {"a", "b", "c"}


def a_tenant_at_its_concurrency_limit(queue):
    queue.enqueue_many(range(BACKLOG), fair_key="a", concurrency_key="a")
    queue.enqueue_many(range(BACKLOG), fair_key="b")
    for _ in range(20):  # the first of these fills the slot, and later ones set the tenant's other jobs aside
        queue.claim()
    return {"b"}


def a_long_sequence(queue):
    queue.enqueue_many(range(BACKLOG), order_key="long")
    assert queue.claim().job.order_key == "long"
    queue.enqueue_many(range(BACKLOG))
    queue.enqueue(0, order_key="long")
    return {None}


def the_next_of_a_long_sequence(queue):
    queue.enqueue_many(range(BACKLOG), order_key="long")
    assert queue.claim().ack()
    return {f"{ORDER_PREFIX}long"}


def rows_read_on_postgres(database, op):
    """Returns the operation's result, and how many rows or entries it read from each table and index."""
    with closing(ConnectionFactory(Address(database.url), check_settings().unwrap()).connect()) as connection:
        cursor = psycopg.RawCursor(connection)

        def execute(request):
            cursor.execute(*request, prepare=True)
            return cursor.fetchall() if cursor.description else cursor.rowcount

        with connection.transaction():
            result = drive(program(op, "$n", ALREADY_ATOMIC, set()), execute)
            read = connection.execute(
                "SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class"
                " WHERE relnamespace = CAST(%s AS regnamespace)",
                [database.schema],
            )
            return result, {name: count for name, count in read if count}


@pytest.mark.parametrize("statistics", ["never analysed", "analysed when empty", "analysed when full"])
@pytest.mark.parametrize(
    "fill", [tenants, a_tenant_at_its_concurrency_limit, a_long_sequence, the_next_of_a_long_sequence]
)
def test_a_claim_reads_few_jobs(database, clock, statistics, fill):
    with alkstore.open(database.url, clock=clock, **database.options) as store:
        store.queue("other").enqueue(0)
        if statistics == "analysed when empty":
            database.execute(f"ANALYZE {database.table('jobs')}")
        expected = fill(store.queue("q"))
        if statistics == "analysed when full":
            database.execute(f"ANALYZE {database.table('jobs')}")
        op = claim(runtime_of(store).ports)
        if database.engine == "sqlite":
            (job,), plans, steps = run_on_sqlite(database, op)
            assert not [line for line in plans if "SCAN __alkstore_jobs" in line]
            assert steps < BACKLOG, "passing over the backlog would take several steps for each job"
        else:
            (job,), read = rows_read_on_postgres(database, op)
            assert 0 < sum(read.values()) < BACKLOG // 20, read
        assert (job.fair_key or job.sequence_key) in expected
