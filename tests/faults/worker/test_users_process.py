"""A worker leaves the application's own child processes and logging working."""

import signal

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call

MODULE = "tests.faults.worker.real_world_handlers"


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture(params=["command", "run_worker"])
def start(request, rig):
    if request.param == "command":
        return lambda: rig.start(app=f"{MODULE}:app")
    return lambda: rig.start_unsupervised(module=MODULE)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("number", "at_once", "code"),
    [(signal.SIGTERM, False, -signal.SIGTERM), (signal.SIGTERM, True, -signal.SIGTERM), (signal.SIGINT, False, 130)],
)
def test_a_signal_ends_a_tasks_child_process_and_not_the_worker(rig, start, number, at_once, code):
    job_id = rig.enqueue(call("signal_a_child", number=number, at_once=at_once), **NEVER_LAPSES)
    worker = start()

    assert rig.settled(job_id).result == code
    rig.assert_jobs_are_worked()
    assert worker.stop() == 0
    assert [note.what for note in rig.journal.notes() if note.what in ("up", "down")] == ["up", "down"]


def assert_logged_once(worker):
    assert worker.log.count("dead after attempt 1: 'ValueError: the card was declined'") == 1
    assert worker.log.count("Traceback (most recent call last)") == 1


@pytest.mark.parametrize("configured", ["root", "ours", "neither"])
def test_a_failure_is_logged_once_however_the_app_sets_up_logging(rig, start, monkeypatch, configured):
    monkeypatch.setenv("APP_LOGGING", configured)
    job_id = rig.enqueue(call("end_with", how="error", text="the card was declined"), max_attempts=1)
    worker = start()

    rig.settled(job_id)
    assert worker.stop() == 0
    assert_logged_once(worker)


def test_a_failure_is_logged_when_a_handler_sets_up_logging(rig, start):
    job_id = rig.enqueue(call("configure_logging_and_fail"), max_attempts=1)
    worker = start()

    rig.settled(job_id)
    assert worker.stop() == 0
    assert_logged_once(worker)
