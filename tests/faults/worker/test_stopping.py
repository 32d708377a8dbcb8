"""Signals, the grace, and the supervisor's children."""

import os
import signal

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call, logged
from tests.support.waiting import wait_until

KINDS = ("sync", "async")


@pytest.mark.parametrize("how", ["SIGTERM to the parent", "SIGINT to the group"])
def test_a_signal_stops_the_claiming_and_lets_running_jobs_finish(rig, how):
    running = rig.enqueue_many([call(f"{kind}_gated", key=kind) for kind in KINDS], **NEVER_LAPSES)
    worker = rig.start()
    rig.noted("start", count=2)

    if how == "SIGTERM to the parent":
        worker.signal(signal.SIGTERM)
    else:
        worker.signal_all(signal.SIGINT)  # as Ctrl-C does
    logged(worker, "has stopped claiming")
    late = rig.enqueue(call("sync_echo", key="late"))
    rig.journal.open_gate()

    assert worker.wait() == 0
    assert [rig.job(job_id).result for job_id in running] == list(KINDS)
    assert (rig.job(late).state, rig.job(late).attempts) == ("pending", 0)
    assert len(rig.journal.notes("down")) == 1
    assert "Traceback" not in worker.log


def test_after_the_grace_stopped_jobs_are_released_and_stuck_ones_keep_their_claims(rig):
    stopped = rig.enqueue_many([call(f"{kind}_until_cancelled", key=kind) for kind in KINDS], **NEVER_LAPSES)
    stuck = rig.enqueue(call("sync_gated", key="stuck"), **NEVER_LAPSES)
    worker = rig.start("--grace", 0.2)
    start, *_ = rig.noted("start", count=3)

    assert worker.stop() == 0
    assert rig.has_ended(start.pid)
    assert [(job.state, job.attempts) for job in map(rig.job, stopped)] == [("pending", 0)] * 2
    assert rig.job(stuck).state == "processing"


def test_run_worker_waits_past_the_grace_for_a_sync_handler_and_keeps_its_claim(rig):
    job_id = rig.enqueue(call("sync_gated", key="job"))
    worker = rig.start_unsupervised(grace=0.1)
    rig.noted("start")
    rig.start()

    worker.signal(signal.SIGTERM)
    rig.outlast(3)
    assert worker.alive
    rig.journal.open_gate()

    assert worker.wait() == 0
    assert (rig.job(job_id).state, rig.job(job_id).attempts) == ("done", 1)


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_second_signal_ends_the_grace(rig):
    rig.enqueue(call("sync_gated", key="job"))
    worker = rig.start("--grace", 600)
    [start] = rig.noted("start")
    worker.signal(signal.SIGINT)
    logged(worker, "Signal again")

    assert worker.stop() == 0
    assert rig.has_ended(start.pid)


@pytest.mark.parametrize("task", ["async_gated", "block_the_loop"])
def test_children_exit_when_their_parent_is_killed(rig, task):
    rig.enqueue(call(task, key="job"), **NEVER_LAPSES)
    worker = rig.start("--processes", 2, "--grace", 0.1)
    children = [note.pid for note in rig.noted("up", count=2)]
    rig.noted("start")
    assert not any(map(rig.has_ended, children))

    worker.signal(signal.SIGKILL)

    wait_until(lambda: all(map(rig.has_ended, children)))


def test_a_dead_child_is_replaced_and_its_sibling_left_alone(rig):
    worker = rig.start("--processes", 2, "--concurrency", 1)
    victim, sibling = rig.noted("up", count=2)
    rig.assert_jobs_are_worked()

    os.kill(victim.pid, signal.SIGKILL)

    *_, replacement = rig.noted("up", count=3)
    rig.enqueue_many([call("async_gated", key=key) for key in range(2)], **NEVER_LAPSES)
    assert {note.pid for note in rig.noted("start", count=2)} == {sibling.pid, replacement.pid}
    rig.journal.open_gate()
    assert worker.stop() == 0
    assert len(rig.journal.notes("up")) == 3


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_dead_child_is_replaced_although_a_process_that_it_started_holds_its_pipes(rig):
    rig.start()
    assert rig.settled(rig.enqueue(call("leave_a_process_behind"), **NEVER_LAPSES)).state == "done"
    [victim] = rig.journal.notes("up")

    os.kill(victim.pid, signal.SIGKILL)

    rig.noted("up", count=2)
    rig.assert_jobs_are_worked()
