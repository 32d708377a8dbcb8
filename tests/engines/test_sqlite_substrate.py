import queue
import sqlite3
import sys
from contextlib import closing

import pytest

import alkstore
from alkstore_adapters.sqlite.engine import DIALECT
from alkstore_adapters.sqlite.substrate.bootstrap import bootstrap
from alkstore_adapters.sqlite.substrate.file import DatabaseFile
from alkstore_adapters.sqlite.substrate.watcher import Watcher
from tests.support.waiting import wait_until


@pytest.fixture
def file(tmp_path):
    file = DatabaseFile(str(tmp_path / "a.db"), synchronous="normal", busy_timeout_s=5)
    with closing(file.connect(file.deadline(), create=True)) as connection:
        bootstrap(connection, lambda _: ["CREATE TABLE t (a);\n"], file.deadline())
    return file


@pytest.fixture
def connection(file):
    with closing(file.connect(file.deadline())) as connection:
        yield connection


class Recorder:
    """Reports how many rows there are at each change."""

    def __init__(self):
        self.seen = queue.SimpleQueue()
        self.break_next_poll = False

    def is_waiting(self):
        return True

    def polled(self, connection, *, changed):
        if self.break_next_poll:
            self.break_next_poll = False
            connection.close()
        elif changed:
            self.seen.put(connection.execute("SELECT count(*) FROM t").fetchall()[0][0])

    def died(self, reason):
        self.seen.put(reason)


@pytest.mark.parametrize("platform", [sys.platform, "one without inotify"])
def test_the_watcher_sees_each_commit(file, connection, monkeypatch, platform):
    recorder = Recorder()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        watcher = Watcher(file, recorder)
    try:
        for rows in range(5):
            while recorder.seen.get(timeout=10) != rows:
                pass
            connection.execute("INSERT INTO t VALUES (1)")
        assert recorder.seen.get(timeout=10) in (4, 5)
    finally:
        watcher.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_the_wal_is_watched_only_while_someone_waits(file, connection):
    recorder = Recorder()
    watcher = Watcher(file, recorder)
    try:
        for waiting in (True, False, True):
            recorder.is_waiting = lambda waiting=waiting: waiting
            watcher.poll_now()
            wait_until(lambda waiting=waiting: (watcher._monitor._wal_watch is not None) == waiting)
        connection.execute("INSERT INTO t VALUES (1)")
        assert [recorder.seen.get(timeout=10) for _ in range(2)] == [0, 1]
    finally:
        watcher.stop()


def test_a_reconnect_counts_as_a_change(file):
    recorder = Recorder()
    watcher = Watcher(file, recorder)
    try:
        assert recorder.seen.get(timeout=10) == 0
        recorder.break_next_poll = True
        assert recorder.seen.get(timeout=10) == 0
    finally:
        watcher.stop()


def test_adding_a_column_that_is_already_there_succeeds(file, connection):
    script = "-- A later revision.\nALTER TABLE t ADD COLUMN b;\n"
    bootstrap(connection, lambda _: [script, script], file.deadline())
    assert connection.execute("SELECT name FROM pragma_table_info('t')").fetchall() == [("a",), ("b",)]


def test_a_failed_migration_changes_nothing(file, connection):
    scripts = ["ALTER TABLE t ADD COLUMN b;\n", "ALTER TABLE absent ADD COLUMN b;\n"]
    with pytest.raises(sqlite3.OperationalError):
        bootstrap(connection, lambda _: scripts, file.deadline())
    assert connection.execute("SELECT name FROM pragma_table_info('t')").fetchall() == [("a",)]


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(alkstore.DatabaseError, match=r"3\.35"):
        alkstore.open(tmp_path / "a.db")


def test_no_write_starts_with_a_common_table_expression():
    """`sqlite3` would not open the caller's transaction for one, so it would survive their rollback."""
    writes = [template for template in DIALECT.templates.values() if template.kind != "reads"]
    assert len(writes) > 20
    assert not [name for name, _, text in writes if text.startswith("WITH")]
