"""An outcome that cannot be written ends only its own job. A worker that can write none says that it is unhealthy."""

import json
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call, logged
from tests.support.databases import refuse_updates
from tests.support.postgres import free_port
from tests.support.waiting import PATIENCE_S, wait_until

APP = "tests.faults.worker.real_world_handlers:app"


def health(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection, suppress(ConnectionError):
        connection.request("GET", "/health")
        return connection.getresponse().status
    return None


def doctors_problems(database):
    schema = database.options.get("schema", "alkstore")
    command = [sys.executable, "-m", "alkstore", "doctor", "--json", "--url", database.url, "--schema", schema]
    findings = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return [each["message"] for each in findings if each["level"] == "problem" and "unhealthy" in each["message"]]


def test_results_that_together_pass_the_servers_limit_are_all_stored(rig, database):
    ids = rig.enqueue_many([call("large_result", key=key, megabytes=15) for key in range(20)], **NEVER_LAPSES)
    worker = rig.start("--concurrency", 20, "--burst", app=APP, busy_timeout_s=1)
    rig.noted("start", count=20)
    # While the database is locked the results pile up, so that all of them wait for one batch.
    blocker = database.connect()
    blocker.execute({"sqlite": "BEGIN IMMEDIATE", "postgres": f"LOCK TABLE {database.table('jobs')}"}[database.engine])
    rig.journal.open_gate()
    logged(worker, "the worker is waiting for the database")
    rig.outlast(2)
    blocker.rollback()

    wait_until(lambda: not worker.alive, timeout=3 * PATIENCE_S)
    assert [(len(job.result), job.attempts) for job in map(rig.job, ids)] == [(15 * 10**6, 1)] * 20


@pytest.mark.parametrize("task", ["sync_gated", "async_gated"])
def test_a_refused_outcome_kills_its_own_job_and_no_other(rig, database, task):
    refuse_updates(database, "new.result = '\"bad\"'")
    ids = rig.enqueue_many([call(task, key=key) for key in ("a", "bad", "b", "c")], **NEVER_LAPSES)
    worker = rig.start()
    rig.noted("start", count=4)
    rig.journal.open_gate()

    jobs = [rig.settled(job_id) for job_id in ids]
    assert [(job.state, job.result) for job in jobs] == [("done", "a"), ("dead", None), ("done", "b"), ("done", "c")]
    assert "refused by the test" in jobs[1].last_error
    assert len(rig.journal.notes("start")) == 4
    logged(worker, f"job {ids[1]} .* dead .* refused its outcome")
    rig.assert_jobs_are_worked()


def test_a_worker_is_unhealthy_while_it_holds_an_outcome_that_it_cannot_write(rig, database):
    stuck = rig.enqueue(call("sync_gated", key="stuck"), **NEVER_LAPSES)
    allow_updates = refuse_updates(database, f"new.id = {stuck} AND new.token = 0")
    rig.start("--metrics-port", port := free_port())
    wait_until(lambda: health(port) == 200, interval=0.1)
    rig.journal.open_gate()

    wait_until(lambda: health(port) == 503, interval=0.1)
    [problem] = wait_until(lambda: doctors_problems(database), interval=0.5)
    assert "refused by the test" in problem
    rig.assert_jobs_are_worked()

    allow_updates()
    assert rig.settled(stuck).attempts == 1
    wait_until(lambda: health(port) == 200, interval=0.1)
    wait_until(lambda: not doctors_problems(database), interval=0.5)


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_worker_is_unhealthy_while_a_lock_keeps_it_from_writing_any_outcome(rig, database):
    job_id = rig.enqueue(call("sync_gated", key="job"), **NEVER_LAPSES)
    rig.start("--metrics-port", port := free_port())
    rig.noted("start")
    wait_until(lambda: health(port) == 200, interval=0.1)
    blocker = database.connect()
    blocker.execute(f"SELECT FROM {database.table('jobs')} FOR UPDATE")
    rig.journal.open_gate()

    wait_until(lambda: health(port) == 503, interval=0.1)
    assert "written no outcome" in wait_until(lambda: doctors_problems(database), interval=0.5)[0]

    blocker.rollback()
    assert rig.settled(job_id).result == "job"
    wait_until(lambda: health(port) == 200, interval=0.1)


def test_a_queue_whose_claims_fail_holds_up_no_other(rig, database):
    refuse_updates(database, "new.queue = 'other'")
    rig.enqueue(call("elsewhere", key="never"), queue="other")
    worker = rig.start("--queue", "other", "--queue", "default")

    logged(worker, "refused by the test")
    rig.assert_jobs_are_worked()


@pytest.mark.parametrize("supervised", [True, False])
def test_an_error_of_ours_in_an_attempt_ends_only_that_job(rig, supervised):
    broken, prose = rig.enqueue_many([call("snooze_with_a_broken_delay"), call("prose_result")], **NEVER_LAPSES)
    rig.start(app=APP) if supervised else rig.start_unsupervised(module=APP.partition(":")[0])

    assert rig.settled(broken).state == "dead"
    assert "delay must be seconds" in rig.job(broken).last_error
    assert rig.settled(prose).attempts == 1
    rig.assert_jobs_are_worked()
    assert len(rig.journal.notes("up")) == 1


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize(("task", "name"), [("async_block", "job 1 'async_block'"), ("block_in_a_subtask", "'resize'")])
def test_the_log_names_what_blocks_the_event_loop(rig, task, name):
    job_id = rig.enqueue(call(task, seconds=3), **NEVER_LAPSES)
    worker = rig.start(app=APP)

    rig.settled(job_id)
    [line] = [line for line in worker.log.splitlines() if "blocking the event loop" in line]
    assert f"{name} is blocking the event loop, in async_block at " in line
