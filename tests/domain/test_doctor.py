"""From facts to findings."""

import pytest

from alkstore_domain.jobs.options import OUTBOX_PREFIX
from alkstore_domain.monitoring.doctor import (
    EngineStatus,
    OldTransaction,
    PreparedTransaction,
    UnservedWork,
    check_engine,
    check_listening,
    check_workers,
)
from alkstore_domain.monitoring.records import WorkerRecord
from alkstore_domain.store.schema_version import SchemaRevision
from alkstore_domain.units import SECOND

NOW = 1000 * SECOND


def found(check, revision=1, **facts):
    (finding,) = (f for f in check_engine(EngineStatus(SchemaRevision(revision, 1), 1, **facts)) if f.check == check)
    assert (finding.cure is None) == (finding.level == "ok")
    return finding


def worker(queue, task, silent_s=0):
    return WorkerRecord("id", "host", 1, 1, [queue], [task], [], seen_at=NOW - silent_s * SECOND)


def test_a_newer_schema_is_a_warning():
    assert [found("schema", revision).level for revision in (1, 2)] == ["ok", "warning"]


@pytest.mark.parametrize("version", [(3, 44, 6), (3, 50, 7), (3, 50, 8), (3, 51, 3), (3, 52, 0)])
def test_sqlite_releases_with_the_fix(version):
    assert found("sqlite", sqlite_version=version).level == "ok"


@pytest.mark.parametrize("version", [(3, 40, 1), (3, 44, 5), (3, 45, 9), (3, 50, 6), (3, 51, 2)])
def test_sqlite_releases_with_the_race(version):
    assert found("sqlite", sqlite_version=version).level == "warning"


def test_the_largest_wal():
    assert [found("wal", wal_bytes=size).level for size in (0, 2**27, 2**27 + 1)] == ["ok", "ok", "problem"]


def test_a_transaction_is_old_at_ten_minutes():
    oldest = (None, OldTransaction(42, 599 * SECOND), OldTransaction(42, 600 * SECOND))
    findings = [found("vacuum", has_vacuum=True, oldest_transaction=each) for each in oldest]
    assert [finding.level for finding in findings] == ["ok", "ok", "problem"]
    assert "pg_terminate_backend(42)" in findings[-1].cure


def test_an_old_prepared_transaction_is_a_problem_even_to_a_role_that_sees_no_sessions():
    prepared = [PreparedTransaction("'order'", seconds * SECOND) for seconds in (599, 600)]
    findings = [found("vacuum", has_vacuum=True, oldest_prepared=each, role_without_stats="shop") for each in prepared]
    assert [finding.level for finding in findings] == ["warning", "problem"]
    assert "ROLLBACK PREPARED 'order'" in findings[-1].cure


def test_listening():
    assert (check_listening(None).level, check_listening("lost").level) == ("ok", "problem")


@pytest.mark.parametrize(
    ("queue", "task", "workers", "level", "cure"),
    [
        ("mail", "send", [worker("mail", "other"), worker("mail", "send")], "ok", None),
        ("mail", "send", [worker("mail", "send", silent_s=30)], "problem", "Start one"),
        ("mail", "send", [worker("mail", "other"), worker("other", "send")], "problem", "Deploy"),
        ("mail", None, [worker("mail", "send")], "ok", None),
        ("mail", None, [], "warning", "Check that your own consumer"),
        (f"{OUTBOX_PREFIX}hooks", None, [], "warning", "Check that outbox.run(), or a worker"),
    ],
)
def test_work_and_the_workers_that_could_do_it(queue, task, workers, level, cure):
    (finding,) = check_workers([UnservedWork("1 ready job", queue, task)], workers, NOW)
    assert finding.level == level
    assert finding.cure is None if cure is None else finding.cure.startswith(cure)


def test_an_unserved_queue_is_named_once():
    assert len(list(check_workers([UnservedWork("2 ready jobs", "mail", task) for task in "ab"], [], NOW))) == 1
