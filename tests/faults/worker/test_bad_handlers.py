"""Whatever a handler does, its job gets an outcome and the other jobs get done."""

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call, logged

KINDS = ("sync", "async")
HOSTILE = (
    "SystemExit",
    "KeyboardInterrupt",
    "GeneratorExit",
    "CancelledError",
    "StopIteration",
    "NotAnException",
    "BaseExceptionGroup",
    "Unprintable",
    "ValueError",
    "OverflowError",
    "Closed",
)


def test_a_job_that_exits_the_process_ends_dead_and_its_neighbours_finish(rig):
    healthy = rig.enqueue_many([call("take_a_moment", key=key) for key in range(2)], max_attempts=3)
    killer = rig.enqueue(call("exit_the_process", key="killer"), max_attempts=3)
    healthy += rig.enqueue_many([call("take_a_moment", key=key) for key in range(2, 5)], max_attempts=3)
    rig.start()

    assert [rig.settled(job_id).state for job_id in (killer, *healthy)] == ["dead"] + ["done"] * 5
    assert rig.journal.story("killer") == ["start"] * 3
    rig.assert_jobs_are_worked()


def assert_failures_are_recorded(rig, task, kinds):
    ids = rig.enqueue_many([call(task, kind=kind) for kind in kinds], max_attempts=2, **NEVER_LAPSES)
    worker = rig.start("--burst")

    assert worker.wait() == 0
    assert len(rig.journal.notes("up")) == 1
    for kind, job in zip(kinds, map(rig.job, ids), strict=True):
        assert (kind, job.state, job.attempts) == (kind, "dead", 2)
        assert ("x" * 1000 if kind == "OverflowError" else kind) in job.last_error  # of a long one, the end is kept


@pytest.mark.parametrize("task", ["sync_raise", "async_raise", "raise_in_a_subtask"])
def test_a_hostile_exception_is_a_recorded_failure(rig, task):
    assert_failures_are_recorded(rig, task, HOSTILE)


def test_an_exception_that_raises_system_exit_when_formatted_is_a_recorded_failure(rig):
    assert_failures_are_recorded(rig, "sync_raise", ["BrokenNotes"])


def test_a_job_whose_result_cannot_be_encoded_does_not_run_again(rig):
    ids = rig.enqueue_many([call(f"{kind}_unencodable", key=kind) for kind in KINDS], **NEVER_LAPSES)

    assert rig.start("--burst").wait() == 0
    assert sorted(rig.journal.keys("start")) == sorted(KINDS)
    for job in map(rig.job, ids):
        assert job.state == "dead"
        assert "its result cannot be stored" in job.last_error


def test_an_async_handler_is_cancelled_at_its_time_limit(rig):
    job_id = rig.enqueue(call("async_limited", key="job"), max_attempts=2, **NEVER_LAPSES)
    rig.start()

    assert rig.settled(job_id).last_error == "timed out"
    assert rig.journal.story("job") == ["start", "cancelled"] * 2
    assert len(rig.journal.notes("up")) == 1


def test_a_sync_handler_past_its_time_limit_keeps_its_claim_until_it_returns(rig):
    rig.start_unsupervised()
    rig.start_unsupervised()
    rig.noted("up", count=2)
    job_id = rig.enqueue(call("sync_limited", key="job"))
    rig.noted("start")

    rig.outlast(3)
    rig.journal.open_gate()

    job = rig.settled(job_id)
    assert (job.state, job.attempts) == ("done", 2)
    assert rig.journal.story("job") == ["start", "end"] * 2


def test_a_step_resets_the_attempts_of_a_workflow_that_then_gets_stuck(rig):
    job_id = rig.enqueue(call("stuck_after_a_step", key="job"), max_attempts=2, **NEVER_LAPSES)
    rig.start("--grace", 0.1)

    assert rig.settled(job_id).state == "done"
    assert [attempt.reason for attempt in rig.queue.history(job_id)] == ["failed", "timed_out"]


@pytest.mark.parametrize("task", ["sync_limited", "limited_and_blocking_the_loop", "limited_and_holding_the_gil"])
def test_the_process_of_a_stuck_handler_is_replaced_before_the_retry(rig, task):
    job_id = rig.enqueue(call(task, key="job"), max_attempts=2, **NEVER_LAPSES)
    worker = rig.start("--grace", 0.1)

    first, second = rig.noted("start", count=2)
    assert rig.has_ended(first.pid)

    job = rig.settled(job_id)
    assert (job.state, job.last_error) == ("dead", "timed out")
    assert rig.has_ended(second.pid)
    logged(worker, f"job {job_id} is stuck")
    assert [attempt.reason for attempt in rig.queue.history(job_id)] == ["timed_out"] * 2
    assert rig.noted("on_failure", ["dead", call(task, key="job")])
    rig.assert_jobs_are_worked()
