"""Fixtures that run a test on {SQLite, Postgres} x {sync, async}.

A test for one engine or API narrows the fixture: `@pytest.mark.parametrize("engine", ["sqlite"])`.
"""

import gc
import os
import signal
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

import alkstore
from tests.support.blocking import BackgroundLoop
from tests.support.databases import PostgresDatabase, SqliteDatabase
from tests.support.pgbouncer import behind_pgbouncer, find_pgbouncer
from tests.support.postgres import Cluster, find_binaries

TESTS = Path(__file__).parent
CONTRACT_SUITE = TESTS / "contract"
# These kill and restart real processes and servers, build environments, or take seconds for each test.
SLOW = [
    TESTS / path
    for path in (
        "chaos/test_chaos.py",
        "dashboard/test_browser.py",
        "engines/test_sqlite_statistics.py",
        "faults",
        "integrations/test_examples.py",
        "integrations/test_install.py",
        "integrations/test_shop.py",
        "model/test_simulation.py",
        "typing",
        "versioning/test_beside_1_0.py",
    )
]


def pytest_addoption(parser):
    parser.addoption("--pgbouncer", action="store_true", help="run the contract suite's Postgres through PgBouncer")


def pytest_configure(config):
    # A shell starts a background job with SIGINT ignored, and the processes that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "slow: run by make test-slow, and not by make test")
    config.addinivalue_line("markers", "direct: needs a session of its own on Postgres, so --pgbouncer leaves it alone")
    config.addinivalue_line(
        "markers", "contract(version, adr): the contract version and the ADR that added this guarantee"
    )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    unstamped = {
        item.originalname
        for item in report.result
        if isinstance(item, pytest.Function) and CONTRACT_SUITE in item.path.parents and not is_stamped(item)
    }
    if unstamped:
        report.outcome = "failed"
        report.longrepr = f"Add @pytest.mark.contract(version=..., adr=...) to {', '.join(sorted(unstamped))}"
    return report


def pytest_itemcollected(item):
    if any(item.path.is_relative_to(path) for path in SLOW):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every imported library


def is_stamped(item):
    stamp = item.get_closest_marker("contract")
    return stamp is not None and stamp.kwargs.keys() == {"version", "adr"}


def require_postgres_binaries(alternative=""):
    if find_binaries() is None:
        reason = f"POSTGRES IS NOT TESTED: install its server, with pg_config on PATH{alternative}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_pgbouncer():
    if find_pgbouncer() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PGBOUNCER IS NOT TESTED: install it")


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server that tests share, and so must not stop."""
    if url := os.environ.get("ALKSTORE_TEST_POSTGRES"):
        yield url
        return
    require_postgres_binaries(", or set ALKSTORE_TEST_POSTGRES to a URL")
    with Cluster() as cluster:
        yield cluster.url


@pytest.fixture
def own_cluster():
    """A running cluster that the test may stop and restart."""
    require_postgres_binaries()
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_admin(postgres_server):
    with psycopg.connect(postgres_server, autocommit=True) as connection:
        connection.execute("SET lock_timeout = '20s'")  # A leaked transaction fails the teardown.
        yield connection


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def api(request):
    return request.param


@pytest.fixture
def sqlite_database(tmp_path):
    database = SqliteDatabase(tmp_path / "app.db")
    yield database
    database.close()


@pytest.fixture
def through_pgbouncer(request):
    return request.config.getoption("--pgbouncer") and CONTRACT_SUITE in request.path.parents


@pytest.fixture
def postgres_database(request, postgres_server, postgres_admin, through_pgbouncer):
    pooled = through_pgbouncer and not request.node.get_closest_marker("direct")
    if pooled:
        require_pgbouncer()
    database = PostgresDatabase(postgres_server)
    postgres_admin.execute(f"CREATE SCHEMA {database.user_schema}")
    with behind_pgbouncer(database) if pooled else nullcontext():
        yield database
        database.close()
    postgres_admin.execute(f"DROP SCHEMA IF EXISTS {database.user_schema}, {database.schema} CASCADE")


@pytest.fixture
def database(request, engine):
    return request.getfixturevalue(f"{engine}_database")


@pytest.fixture
def clock():
    from alkstore.testing import ManualClock

    # Far from the real time, so that any use of another clock shows.
    return ManualClock(datetime(2040, 1, 2, 3, 4, 5, 678901, tzinfo=UTC))


@pytest.fixture
def background_loop():
    loop = BackgroundLoop()
    yield loop
    loop.close()


@pytest.fixture
def open_store(request, database, api):
    """Opens stores on the test's database, or on `url`, and closes them after the test."""
    loop = request.getfixturevalue("background_loop") if api == "async" else None
    with ExitStack() as opened:

        def open_store(url=database.url, **options):
            options = database.options | options
            store = loop.call(alkstore.aopen, url, **options) if loop else alkstore.open(url, **options)
            opened.callback(store.close)
            return store

        yield open_store


@pytest.fixture
def connect(request, database, api):
    """Opens the caller's own connections: sqlite3 or psycopg, or for the async API their async counterparts."""
    if api == "sync":
        yield database.connect
        return
    loop = request.getfixturevalue("background_loop")
    with ExitStack() as opened:

        def connect(**options):
            connection = loop.call(database.aconnect, **options)
            opened.callback(connection.close)
            return connection

        yield connect


@pytest.fixture
def store(open_store, clock):
    return open_store(clock=clock)


@pytest.fixture
def live_store(open_store):
    return open_store()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send a captured log that has a lone surrogate, and some tests raise errors that do."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report
