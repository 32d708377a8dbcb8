"""`--max-jobs`, `--max-memory`, `--reload` and `/live`, with real processes."""

import signal
import sys
from collections import Counter

import pytest

from tests.cli.test_workers import ServedWorker
from tests.support.waiting import PATIENCE_S, wait_until

APP = """
import os, pathlib, time
import alkstore

app = alkstore.App(schema=os.environ["ALKSTORE_SCHEMA"])
kept = []

@app.task(name="work", max_attempts=1, done_retention_s=600)
def work(megabytes: int = 0, seconds: float = 0, until: str = ".") -> list:
    kept.append(b"x" * megabytes * 2**20)
    pathlib.Path("started").touch()
    time.sleep(seconds)
    while not os.path.exists(until):
        time.sleep(0.01)
    return [os.getpid(), alkstore.current_job().cancelled, "first version"]
"""
one_engine = pytest.mark.parametrize("engine", ["sqlite"])


@pytest.fixture
def enqueue(cli, live_store, tmp_path):
    """Returns a function that waits for the job's result."""
    (tmp_path / "jobs.py").write_text(APP)
    queue = live_store.queue("default", max_attempts=1, done_retention_s=600)

    def enqueue(**kwargs):
        job_id = queue.enqueue({"task": "work", "kwargs": kwargs})
        return lambda: queue.wait_result(job_id, timeout=PATIENCE_S)

    return enqueue


def test_a_process_runs_exactly_max_jobs_and_finishes_them_whatever_the_grace(enqueue, spawn, live_store):
    results = [enqueue(seconds=seconds) for seconds in (0.3, 0, 0, 0, 0)]
    process, printed = spawn("worker", "jobs:app", "--burst", "--max-jobs", 3, "--grace", 0)
    assert process.wait(PATIENCE_S) == 0, printed.read_text()
    pids, cancelled, _ = zip(*(result() for result in results), strict=True)
    assert (list(Counter(pids).values()), any(cancelled)) == ([3, 2], False)
    assert live_store.task_stats()["work"].done == 5
    assert "WARNING" not in printed.read_text()


@one_engine
def test_a_process_is_replaced_after_the_job_that_takes_it_past_max_memory(enqueue, spawn):
    results = [enqueue(megabytes=megabytes) for megabytes in (0, 200, 0, 0)]
    process, printed = spawn("worker", "jobs:app", "--burst", "--max-memory", 200, "--concurrency", 1)
    assert process.wait(PATIENCE_S) == 0, printed.read_text()
    assert list(Counter(result()[0] for result in results).values()) == [2, 2]


@one_engine
def test_a_stop_gives_a_process_at_its_limit_only_the_grace(enqueue, spawn):
    enqueue(until="never")
    process, printed = spawn("worker", "jobs:app", "--max-jobs", 1, "--grace", 0)
    wait_until(lambda: "reached its limit" in printed.read_text())
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE_S) == 0
    assert "1 jobs unsettled" in printed.read_text()


@one_engine
def test_a_draining_worker_is_live_and_not_healthy(enqueue, spawn, tmp_path):
    result = enqueue(until="go")
    worker = ServedWorker(spawn, tmp_path, APP)
    wait_until((tmp_path / "started").exists)
    worker.process.send_signal(signal.SIGTERM)
    worker.wait_for_health(503)
    assert worker.get("/live")[0] == 200
    (tmp_path / "go").touch()
    assert (result()[1], worker.process.wait(PATIENCE_S)) == (False, 0)


@one_engine
def test_reload_runs_the_new_code_and_outlasts_a_syntax_error(enqueue, spawn, tmp_path):
    process, printed = spawn("worker", "jobs:app", "--reload")
    assert enqueue()()[2] == "first version"
    (tmp_path / "jobs.py").write_text("def broken(:")
    wait_until(lambda: "try again when the source changes" in printed.read_text())
    (tmp_path / "jobs.py").write_text(APP.replace("first", "second"))
    assert enqueue()()[2] == "second version"
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 0


def test_mistaken_flags(bare, monkeypatch):
    monkeypatch.setattr("alkstore_app.supervisor.child.configure_logging", lambda level: None)
    assert "choose one" in bare.error(2, "worker", "jobs:app", "--reload", "--burst")
    assert "--max-jobs" in bare.error(2, "worker", "jobs:app", "--max-jobs", 0)
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    assert "pip install 'alkstore[reload]'" in bare.error(2, "worker", "jobs:app", "--reload")
