"""What an operator runs, and a worker, does no more work when there are more done jobs."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from alkstore.dashboard import create_app
from alkstore_adapters.common.queries import Statement
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_app.admin import Admin
from alkstore_domain.store.settings import check_settings
from tests.dashboard.conftest import Visitor
from tests.support.done_jobs import add_done

FEW, MANY = 12_000, 60_000
STATES = ("pending", "processing", "dead")
PAGES = (
    "/",
    "/job?id=3",
    "/dead",
    "/metrics?exact=false",
    *(f"/jobs?state={state}" for state in (*STATES, "done")),
    *(f"/queue?name={name}&state={state}" for name in ("q", "small") for state in (*STATES, "ready", "done")),
)
BUFFERS = """SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) AND relname LIKE 'jobs%'"""


@pytest.fixture
def api():
    return "sync"


def sqlite_steps(database, statements):
    steps = []
    with closing(sqlite3.connect(database.path)) as connection:
        connection.set_progress_handler(lambda: steps.append(1), 10)
        for statement in statements:
            connection.execute(*statement.bind("?")).fetchall()
    return 10 * len(steps)


def postgres_buffers(database, statements):
    """The statements are prepared, on a connection like the store's, so they have the store's plans."""
    with closing(ConnectionFactory(Address(database.url), check_settings().unwrap()).connect()) as connection:
        cursor = psycopg.RawCursor(connection)
        with connection.transaction(force_rollback=True):
            cursor.execute("SET LOCAL max_parallel_workers = 0")  # a worker's buffers would not be counted
            for statement in statements:
                cursor.execute(*statement.bind("$n"), prepare=True)
            return int(cursor.execute(BUFFERS, [database.schema]).fetchone()[0])


@pytest.fixture
def work(database, engine, monkeypatch):
    """Makes a call, runs its statements on the jobs again, and gives SQLite's steps or Postgres's buffers."""

    def work(call):
        statements, bind = [], Statement.bind

        def recording(statement, style="?"):
            sql, arguments = bind(statement, style)
            if "jobs " in sql.partition("*/")[2]:
                statements.append(statement)
            return sql, arguments

        with monkeypatch.context() as patch:
            patch.setattr(Statement, "bind", recording)
            call()
        return (sqlite_steps if engine == "sqlite" else postgres_buffers)(database, statements)

    return work


def add_others(store, name):
    """A dead job, a processing one, and two that are pending."""
    queue = store.queue(name, visibility_timeout_s=86_400)
    queue.enqueue_many(range(2), priority=1)
    queue.claim().fail("dead")
    queue.claim()
    queue.enqueue(0)
    queue.enqueue(0, delay=3600)


def calls_of(store):
    admin, queue, visitor = Admin(store), store.queue("q"), Visitor(create_app(store))

    def visit(page):
        assert visitor.get(page).status == 200

    def claim_and_ack():
        queue.enqueue(0, priority=9)
        assert queue.claim().ack()

    return {
        "stats": admin.queues,
        "doctor": admin.diagnose,
        "maintain": store.maintain,
        "claim and ack": claim_and_ack,
        **{page: lambda page=page: visit(page) for page in PAGES},
        **{f"jobs {state}": lambda state=state: queue.jobs(state=state) for state in (*STATES, "done")},
        **{f"small {state}": lambda state=state: store.queue("small").jobs(state=state) for state in (*STATES, "done")},
        **{f"find {state}": lambda state=state: store.find_jobs(state=state).count() for state in STATES},
        "a late page of done jobs": lambda: queue.jobs(state="done", after=admin.last_job_id() - 200),
        "exact stats": queue.stats,
    }


@pytest.mark.slow
@pytest.mark.parametrize("analysed", [False, True])
@pytest.mark.parametrize("queues", [0, 51])
def test_only_an_exact_count_grows_with_the_done_jobs(store, database, engine, work, analysed, queues):
    for name in ("q", "small", *map(str, range(queues))):
        add_others(store, name)
    add_done(database, store, 2, "small")
    measured = []
    for count in (FEW, MANY - FEW):
        add_done(database, store, count)
        add_others(store, "q")
        Admin(store).backfill()  # maintenance reads each new job once
        if engine == "postgres":
            database.connect(autocommit=True).execute(
                f"VACUUM {'ANALYZE' if analysed else ''} {database.table('jobs')}"
            )
        elif analysed:
            database.execute("ANALYZE")
        measured.append({name: work(call) for name, call in calls_of(store).items()})

    before, after = measured
    grown = {name: (before[name], after[name]) for name in before if after[name] > 1.5 * before[name] + 30}
    assert grown.keys() == {"exact stats"}, grown


def test_a_page_of_many_pending_jobs_does_not_read_them_all(store, work):
    queue, measured = store.queue("q"), []
    for count in (1000, 9000):
        queue.enqueue_many(range(count))
        measured.append(work(lambda: queue.jobs(state="pending", after=500, limit=10)))
    assert measured[1] < 2 * measured[0]
