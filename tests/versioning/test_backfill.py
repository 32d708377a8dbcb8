"""The tasks of 1.0's jobs are stored, a bounded batch at a time."""

import json
import subprocess
import sys

import pytest

import alkstore
from alkstore_app.api.store import runtime_of
from alkstore_app.services.maintenance import backfill
from tests.support.old_jobs import add_old_jobs

ENVELOPE = '{"task":"send","kwargs":{}}'


@pytest.fixture
def run_backfill(database):
    with alkstore.open(database.url, **database.options) as store:
        runtime = runtime_of(store)
        yield lambda batches=None: runtime.drive(backfill(runtime.ports, batches))


def stored_tasks(database):
    return dict(
        database.execute(f"SELECT task, count(*) FROM {database.table('jobs')} WHERE source = '1.0' GROUP BY 1")
    )


def test_the_command_runs_it_to_the_end(frozen):
    add_old_jobs(frozen, 2500, ENVELOPE)
    options = [f"--{name}={value}" for name, value in frozen.options.items()]
    subprocess.run([sys.executable, "-m", "alkstore", "migrate", "--url", frozen.url, *options], check=True)
    assert stored_tasks(frozen)["send"] == 2500
    assert frozen.execute(f"SELECT id FROM {frozen.table('jobs')} WHERE source IS NULL") == []


def test_a_batch_is_bounded_in_rows(run_backfill, database):
    add_old_jobs(database, 1001, ENVELOPE)
    assert [run_backfill(1) for _ in range(3)] == [1000, 1, 0]


def test_a_batch_is_bounded_in_bytes(run_backfill, database):
    add_old_jobs(database, 5, json.dumps("é" * 300_000, ensure_ascii=False))
    add_old_jobs(database, 1, json.dumps("x" * 2_000_000))
    assert [run_backfill(1) for _ in range(4)] == [2, 2, 2, 0]
    assert stored_tasks(database) == {None: 6}


def test_it_passes_quickly_over_newer_jobs_and_finds_an_old_producers(run_backfill, database):
    add_old_jobs(database, 15_000, "1")
    database.execute(f"UPDATE {database.table('jobs')} SET source = 'newer'")
    add_old_jobs(database, 1, ENVELOPE)
    assert [run_backfill(1) for _ in range(2)] == [0, 1]
    assert stored_tasks(database) == {"send": 1}


def test_it_goes_on_past_newer_jobs_whose_ids_are_far_apart(run_backfill, database):
    add_old_jobs(database, 3, "1")
    database.execute(f"UPDATE {database.table('jobs')} SET source = 'newer', id = id * 100000")
    add_old_jobs(database, 1, ENVELOPE)
    database.execute(f"UPDATE {database.table('jobs')} SET id = 1000000 WHERE source IS NULL")
    assert run_backfill() == 1
    assert stored_tasks(database) == {"send": 1}
