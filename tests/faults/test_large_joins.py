"""A join's cost is linear in its children. ALKSTORE_FULL_SIZE=1 joins 100,000, and -s shows the times."""

import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

import alkstore
from tests.faults.test_keys_under_load import FULL_SIZE, OPEN
from tests.support.waiting import wait_until
from tests.support.workflows import outcome

pytestmark = pytest.mark.timeout(280)


@contextmanager
def fan_out(database, count, url=None, batch=None):
    """An app with one parent to run. It joins its children all at once, or `batch` at a time."""
    with closing(alkstore.App(url or database.url, **database.options | OPEN)) as app:

        @app.task(name="child", done_retention_s=0)
        def child(n: int) -> int:
            return n

        @app.task(name="parent")
        def parent() -> bool:
            job = alkstore.current_job()
            handles = job.spawn("children", child, [{"n": n} for n in range(count)])
            results = job.join("all", handles)
            for start in range(0, count, batch) if batch else ():
                assert job.join("some", handles[start : start + batch]) == results[start : start + batch]
            return results == list(range(count))

        handle = parent.enqueue()
        yield app
        assert outcome(handle) is True


def work_on_sqlite(database, count):
    """Hundreds of steps of SQLite's virtual machine."""
    steps, connect = [], sqlite3.connect

    def counted(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        return connection

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", counted)
        with fan_out(database, count, batch=2) as app:
            app.open()
            steps.clear()
            app.drain()
            return len(steps)


def work_on_postgres(database, count):
    """Scans begun and rows read. A session reports its counts by the time it ends."""
    read = (
        "SELECT sum(seq_scan + seq_tup_read + idx_scan + idx_tup_fetch) FROM pg_stat_user_tables WHERE schemaname = %s"
    )
    sessions = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s"
    before = database.execute(read, [database.schema])[0][0] or 0
    with fan_out(database, count, f"{database.url}&application_name={database.schema}", batch=2) as app:
        app.drain()
        assert database.execute(sessions, [database.schema])
    wait_until(lambda: not database.execute(sessions, [database.schema]))
    return int(database.execute(read, [database.schema])[0][0] - before)


def test_the_work_for_each_child_does_not_grow_with_their_number(database):
    """`drain` is the worst case, since it looks at the parent after each child."""
    work = work_on_sqlite if database.engine == "sqlite" else work_on_postgres
    few, many = (work(database, count) / count for count in [100, 600])
    assert 0 < many < 1.25 * few


@pytest.mark.parametrize("count", [10_000, 100_000] if FULL_SIZE else [2500])
def test_a_worker_joins_many_children(database, count):
    with fan_out(database, count) as app:
        began = time.perf_counter()
        app.run_worker(concurrency=100, burst=True)
        took = time.perf_counter() - began
    print(f"\n{database.engine}: {count:,} children in {took:.1f} s, {took / count * 1e6:.0f} µs for each")
