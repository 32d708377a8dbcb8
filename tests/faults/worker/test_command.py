"""What `alkstore worker` serves, and what it says."""

import re

import pytest

from tests.faults.worker.rig import MODULE, NEVER_LAPSES, call
from tests.support.postgres import free_port

on_one_engine = pytest.mark.parametrize("engine", ["sqlite"])


@pytest.mark.parametrize("processes", [1, 2])
def test_a_burst_runs_what_is_ready_and_what_that_adds_then_exits(rig, processes):
    rig.enqueue(call("chain", left=5), **NEVER_LAPSES)
    later = rig.queue.enqueue(call("sync_echo", key="later"), delay=3600)
    rig.store.stream("events").publish_many(["a", "b"])

    assert rig.start("--burst", "--processes", processes, consumer="async").wait() == 0
    assert rig.journal.keys("echo") == [5, 4, 3, 2, 1, 0]
    assert rig.journal.keys("end") == ["a", "b"]
    assert rig.job(later).state == "pending"


@on_one_engine
def test_a_burst_exits_even_if_a_handler_left_a_thread_behind(rig):
    rig.enqueue_many([call("leave_a_thread_behind"), call("leave_the_executor_busy")], **NEVER_LAPSES)

    assert rig.start("--burst").wait() == 0
    assert rig.queue.stats().done == 2
    [up] = rig.journal.notes("up")
    assert rig.has_ended(up.pid)


@pytest.mark.parametrize(
    ("flags", "served"), [((), ["default", "other"]), (("--queue", "other", "--queue", "third"), ["other", "third"])]
)
def test_it_serves_the_named_queues_or_else_those_of_the_tasks(rig, flags, served):
    for queue in ("default", "other", "third"):
        rig.enqueue(call("sync_echo", key=queue), queue, **NEVER_LAPSES)

    assert rig.start("--burst", *flags).wait() == 0
    assert sorted(rig.journal.keys("echo")) == served


@on_one_engine
def test_it_names_its_database_and_warns_of_what_will_not_apply(rig, database, tmp_path):
    worker = rig.start("--burst", "--queue", "defualt", "--url", tmp_path / "ignored.db")

    assert worker.wait() == 0
    assert f"in {database.url!r}" in worker.log
    assert "no task of this app is declared for queue 'defualt'" in worker.log
    assert "--url and $ALKSTORE_URL do not apply" in worker.log


def test_each_queue_gets_its_turn(rig):
    for queue in ("default", "other"):
        rig.enqueue_many([call("async_echo", key=queue)] * 20, queue, **NEVER_LAPSES)

    assert rig.start("--burst", "--concurrency", 1).wait() == 0
    assert rig.journal.keys("echo") == ["default", "other"] * 20


def test_it_holds_no_more_jobs_than_it_can_run(rig, api):
    rig.enqueue_many([call(f"{api}_gated", key=key, gate=f"gate-{key}") for key in range(12)], **NEVER_LAPSES)
    rig.start("--concurrency", 3)

    for finished in range(9):
        starts = rig.noted("start", count=finished + 3)
        stats = rig.queue.stats()
        assert (len(starts), stats.processing, stats.done) == (finished + 3, 3, finished)
        rig.journal.open_gate(f"gate-{finished}")


def test_each_outcome_is_one_line_and_an_indented_traceback_with_the_users_text_escaped(rig):
    text = "one\ntwo\r\x1b[2J\u2028\u202e"
    expected = {
        rig.enqueue(call("sync_echo", key=1), **NEVER_LAPSES): "INFO .*: done",
        rig.enqueue(call("end_with", how="error", text=text), backoff_base_s=600): r"WARNING .*retrying.*one\\ntwo",
        rig.enqueue(call("end_with", how="error", text=text), max_attempts=1): r"ERROR .*dead.*one\\ntwo",
        rig.enqueue(call("end_with", how="fail", text=text)): r"ERROR .*dead.*one\\ntwo",
        rig.enqueue(call("end_with", how="snooze", text=text)): "INFO .*released for 3600",
        rig.enqueue(call(text)): r"WARNING .*one\\ntwo.*unknown task",
        rig.enqueue(text): "ERROR .*dead.*not a task",
    }
    worker = rig.start("--burst")

    assert worker.wait() == 0
    lines = worker.log.removesuffix("\n").split("\n")
    assert all(line.isprintable() and re.match(r"\d{4}-|    ", line) for line in lines)
    tracebacks = [line for line in lines if line.startswith(" ")]
    assert sum(line.endswith("in end_with") for line in tracebacks) == 3
    assert tracebacks.count(r"    two\r\x1b[2J\u2028\u202e") == 3
    for job_id, pattern in expected.items():
        [line] = [line for line in lines if f" job {job_id} " in line]
        assert re.search(pattern, line)


def assert_refused(worker, message, code=1):
    assert worker.wait() == code
    [line] = worker.log.splitlines()
    assert re.match(f"alkstore: .*{message}", line)


@on_one_engine
@pytest.mark.parametrize(
    ("app", "message"),
    [
        (MODULE, "write module:attribute"),
        ("tasks.py:app", "write module:attribute"),
        ("no_such_module:app", "cannot import 'no_such_module'"),
        (f"{MODULE}:ap", f"did you mean {MODULE}:app"),
        ("json:loads", "is not an alkstore.App"),
    ],
)
def test_a_wrong_import_path_gets_one_line(rig, app, message):
    assert_refused(rig.start("--processes", 2, app=app), message, code=2)


@on_one_engine
def test_an_unreachable_server_gets_one_line_without_the_password(rig):
    port = free_port()
    worker = rig.start(url=f"postgresql://someone:hunter2@127.0.0.1:{port}/shop", busy_timeout_s=0.5)

    assert_refused(worker, str(port))
    assert "hunter2" not in worker.log


@on_one_engine
def test_a_file_in_a_missing_folder_gets_one_line(rig, tmp_path):
    assert_refused(rig.start(url=str(tmp_path / "missing" / "app.db")), "missing")
