"""A worker keeps its claims for as long as it lives, and no longer."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.faults.worker.rig import LEASE_S, NEVER_LAPSES, call, logged
from tests.support.orders import Orders
from tests.support.waiting import wait_until

KINDS = ("sync", "async")


def test_the_jobs_of_a_killed_worker_run_again_when_their_lease_ends(rig):
    ids = rig.enqueue_many([call(f"{kind}_gated", key=kind) for kind in KINDS])
    victim = rig.start()
    rig.noted("start", count=2)

    victim.kill()
    held = [rig.job(job_id) for job_id in ids]
    one_lease_on = datetime.now(UTC) + timedelta(seconds=LEASE_S)
    rig.start()
    rig.noted("start", count=4)

    for before in held:
        assert before.claim_expires_at <= one_lease_on
        assert rig.job(before.id).claimed_at >= before.claim_expires_at
    rig.journal.open_gate()
    assert [(job.result, job.attempts) for job in map(rig.settled, ids)] == [("sync", 2), ("async", 2)]


def assert_one_start_in_five_leases(rig, tasks, **options):
    """The last task starts once the others have, since it may keep anything else from starting."""
    rig.start(**options)
    ids = []
    for task in tasks:
        ids.append(rig.enqueue(call(task, key=task)))
        rig.noted("start", task)
    rig.start()
    rig.noted("up", count=2)
    rig.outlast(5)
    rig.journal.open_gate()

    assert [(job.state, job.attempts) for job in map(rig.settled, ids)] == [("done", 1)] * len(tasks)
    assert rig.journal.keys("start") == tasks


def test_long_jobs_start_once_even_while_the_loop_is_blocked(rig):
    assert_one_start_in_five_leases(rig, ["sync_gated", "async_gated", "block_the_loop"])


@pytest.mark.parametrize("engine", ["postgres"])
def test_long_jobs_start_once_even_while_the_pools_are_used_up(rig):
    assert_one_start_in_five_leases(rig, ["sync_use_up_the_pool", "async_use_up_the_pool"], pool_size=2)


@pytest.mark.parametrize("engine", ["postgres"])
def test_an_ack_held_open_for_three_leases_costs_no_job_its_claim(rig, database):
    orders = Orders(database)
    ids = rig.enqueue_many([call(f"{kind}_order", key=key, gate="gate") for key, kind in enumerate(KINDS)])
    ids += rig.enqueue_many([call(f"{kind}_gated", key=kind) for kind in KINDS])
    rig.start()
    rig.noted("acked", count=2)
    rig.noted("start", count=2)
    rig.start()
    rig.noted("up", count=2)

    rig.outlast(3)
    rig.assert_jobs_are_worked()
    rig.journal.open_gate()

    assert [(job.result, job.attempts) for job in map(rig.settled, ids)] == [(0, 1), (1, 1), ("sync", 1), ("async", 1)]
    assert orders.committed() == [0, 1]


def test_a_job_cancelled_while_it_runs_is_told_and_not_retried(rig):
    # A long lease, so that it is not a failed renewal that brings the news.
    ids = rig.enqueue_many([call(f"{kind}_until_cancelled", key=kind) for kind in KINDS], **NEVER_LAPSES)
    worker = rig.start("--concurrency", 2)
    rig.noted("start", count=2)

    assert all(rig.queue.cancel(job_id) for job_id in ids)

    for job_id in ids:
        logged(worker, f"job {job_id} .*outcome is dropped")
        assert rig.job(job_id) is None
    rig.assert_jobs_are_worked()
    assert [rig.journal.story(kind) for kind in KINDS] == [["start", "cancelled"]] * 2
    assert len(rig.journal.notes("up")) == 1


def test_a_worker_frozen_for_five_leases_gives_up_what_was_taken_and_works_on(rig):
    ids = rig.enqueue_many([call(f"{kind}_gated", key=kind) for kind in KINDS])
    frozen = rig.start()
    rig.noted("start", count=2)
    # With a write of our own open, it cannot be frozen while it holds SQLite's write lock.
    with rig.store.transaction() as tx:
        rig.store.queue("unserved").enqueue(None, tx=tx)
        frozen.signal_all(signal.SIGSTOP)
        rig.outlast(0.1)
    relief = rig.start()
    rig.outlast(5)
    rig.noted("start", count=4)

    frozen.signal_all(signal.SIGCONT)
    [cancelled] = rig.noted("cancelled")
    rig.journal.open_gate()

    assert cancelled.pid == rig.journal.notes("up")[0].pid
    for job_id in ids:
        logged(frozen, f"job {job_id} .*outcome is dropped")
    assert [(job.state, job.attempts) for job in map(rig.settled, ids)] == [("done", 2)] * 2
    assert relief.stop() == 0
    rig.assert_jobs_are_worked()


def test_a_lone_worker_frozen_for_five_leases_does_not_run_a_job_beside_itself(rig):
    job_id = rig.enqueue(call("sync_gated", key="job"))
    worker = rig.start()
    rig.noted("start")

    worker.signal_all(signal.SIGSTOP)
    rig.outlast(5)
    worker.signal_all(signal.SIGCONT)

    rig.assert_jobs_are_worked()
    wait_until(lambda: rig.job(job_id).claim_expires_at > datetime.now(UTC))
    rig.journal.open_gate()
    assert rig.settled(job_id).attempts == 1
    assert rig.journal.story("job") == ["start", "end"]
