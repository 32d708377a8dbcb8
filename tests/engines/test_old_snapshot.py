"""Under an old snapshot, a claim from the cursor reads as many buffers however many jobs have passed."""

from contextlib import closing

import pytest

import alkstore
from alkstore_adapters.common.execution import ALREADY_ATOMIC, program
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.claim import try_claim
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.store.settings import check_settings
from tests.support.databases import PostgresDatabase, with_settings
from tests.support.jobs import run
from tests.support.old_snapshots import hold_snapshot, notice_snapshot, pass_jobs
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

BUFFERS = """SELECT CAST(sum(pg_stat_get_xact_blocks_fetched(oid)) AS bigint) FROM pg_class
    WHERE relnamespace = CAST($1 AS regnamespace)"""
ENTRIES = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE schemaname = %s AND indexrelname = 'jobs_ready'"


def buffers_of_a_claim(database, store, expect_work):
    with closing(ConnectionFactory(Address(database.url), check_settings().unwrap()).connect()) as connection:
        for token in (1, 2):  # the first claim is also planned, which reads buffers
            with connection.transaction():
                ((before,),) = connection.run(BUFFERS, [database.schema])
                claim = try_claim(runtime_of(store).ports, ClaimRequest("q", 1, "w", token), expect_work)
                (_job,) = connection.run_program(program(claim, "$n", ALREADY_ATOMIC, set()))
                ((after,),) = connection.run(BUFFERS, [database.schema])
    return after - before


def pass_every_kind(queue, clock, count):
    """Leaves dead entries in each index that a claim probes, at instants that are now past."""
    pass_jobs(queue, count, priority=1)
    queue.enqueue_many(["passed"] * count, delay=1, expires=20)
    clock.advance(1)
    while claims := queue.claim_batch(1000):
        queue.ack_batch(claims)
    clock.advance(1000)


@pytest.mark.parametrize("expect_work", [True, False])
def test_a_claims_buffers_stay_flat(postgres_database, clock, expect_work):
    database, counts = postgres_database, []
    with (
        alkstore.open(database.url, clock=clock, **database.options) as exact,
        alkstore.open(database.url, clock=clock, exact_order=False, **database.options) as loose,
    ):
        hold_snapshot(database)
        notice_snapshot(loose, clock)
        queue = loose.queue("q", visibility_timeout_s=900)
        for count in (1000, 9000):
            pass_every_kind(queue, clock, count)
            queue.enqueue_many(range(5))
            assert queue.claim().ack()
            counts.append([buffers_of_a_claim(database, store, expect_work) for store in (loose, exact)])
            database.execute(f"DELETE FROM {database.table('jobs')}")
    (few, few_exact), (many, many_exact) = counts
    assert many_exact > 5 * few_exact, "the snapshot must slow an exact claim, or this test shows nothing"
    assert many <= few + 15, "each index may have grown a level"
    assert many < 80


def test_a_worker_claims_from_the_cursor(postgres_database, clock):
    database, name = postgres_database, f"worker_{postgres_database.schema}"
    url = f"{database.url}&application_name={name}"

    def entries_read():
        """A backend reports its counts as it exits."""
        wait_until(lambda: not database.execute("SELECT FROM pg_stat_activity WHERE application_name = %s", [name]))
        return database.execute(ENTRIES, [database.schema])[0][0]

    def entries_of_a_drain(exact_order):
        before = entries_read()
        app = alkstore.App(url, clock=clock, exact_order=exact_order, **database.options)
        ran = []

        @app.task(name="note", queue="q")
        def note(number):
            ran.append(number)
            if number == 12:
                clock.advance(1)  # for the worker's second check of the snapshot

        with closing(app):
            note.enqueue_many([{"number": number} for number in range(300)])
            app.run_worker(burst=True, concurrency=1)
        assert ran == list(range(300))
        return entries_read() - before

    with alkstore.open(url, clock=clock, **database.options) as store:
        hold_snapshot(database)
        pass_jobs(store.queue("q"), 5000)
    assert entries_of_a_drain(exact_order=False) < entries_of_a_drain(exact_order=True) / 8


@pytest.mark.parametrize("holder", ["a reader", "a writer"])
def test_the_order_is_inexact_only_while_a_snapshot_is_old(own_cluster, clock, holder):
    """The cluster is the test's own, so that no other test holds a snapshot. The store's role has no privileges."""
    database = PostgresDatabase(own_cluster.url)
    database.execute("CREATE ROLE plain; GRANT CREATE ON DATABASE postgres TO plain")

    def is_exact():
        notice_snapshot(store, clock)
        queue.enqueue_many(["usual"] * 2)
        assert run(queue, 1) == ["usual"]
        queue.enqueue("late", delay=-30)
        return run(queue) == ["late", "usual"]

    url = with_settings(database.url, role="plain")
    with closing(database), alkstore.open(url, clock=clock, exact_order=False) as store:
        queue = store.queue("q")
        assert is_exact()
        if holder == "a reader":
            connection = hold_snapshot(database)
        else:
            (connection := database.connect()).execute("SELECT pg_current_xact_id()")
        assert not is_exact()
        connection.rollback()
        assert is_exact()
