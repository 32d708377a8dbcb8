"""Holders that are killed, frozen or late, against other processes that want their jobs."""

import os
from datetime import timedelta

from alkstore.testing import ManualClock
from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import PATIENCE_S


def hold_a_job(parent, address):
    with address.open() as store:
        claim = store.queue("jobs").claim(worker_id="same")
        parent.send(claim.job.claim_expires_at)
        parent.receive()
        return [claim.heartbeat(), claim.release(), claim.retry("late"), claim.fail("late"), claim.ack()]


def die_holding_a_job(parent, address, now):
    with address.open(clock=ManualClock(now)) as store:
        os._exit(store.queue("jobs").claim().attempts)


def reclaim_everything(parent, address, now):
    with address.open(clock=ManualClock(now)) as store:
        queue = store.queue("jobs")
        wait_at_gate(parent)
        taken = []
        while claims := queue.claim_batch(7):
            taken += [claim.id for claim in claims]
        return taken


def test_a_killed_workers_job_goes_to_a_waiter_after_its_lease(live_store, address, children):
    queue = live_store.queue("jobs", visibility_timeout_s=0.2)
    job_id = queue.enqueue("work")
    worker = children.start(hold_a_job, address)
    deadline = worker.receive()
    worker.kill()

    claim = queue.claim(timeout=PATIENCE_S)

    assert (claim.id, claim.attempts) == (job_id, 2)
    assert claim.job.claimed_at >= deadline


def test_a_frozen_worker_cannot_settle_a_job_that_was_taken_from_it(live_store, address, children):
    queue = live_store.queue("jobs", visibility_timeout_s=0.1)
    job_id = queue.enqueue("work")
    worker = children.start(hold_a_job, address)
    worker.receive()
    worker.freeze()
    claim = queue.claim(worker_id="same", timeout=PATIENCE_S)
    before = queue.get_job(job_id)

    worker.thaw()
    worker.send()

    assert worker.result() == [False] * 5
    assert queue.get_job(job_id) == before
    assert claim.ack()


def test_a_job_that_kills_its_process_ends_dead(store, clock, address, children):
    queue = store.queue("jobs", visibility_timeout_s=30, max_attempts=2)
    job_id = queue.enqueue("poison")

    for attempt in (1, 2):
        assert children.start(die_holding_a_job, address, clock.now()).wait() == attempt
        clock.advance(30)

    assert queue.claim() is None
    job = queue.get_job(job_id)
    assert (job.state, job.last_error) == ("dead", "claim expired")


def test_a_job_acked_at_its_deadline_is_either_done_or_reclaimed(store, clock, address, children):
    queue = store.queue("jobs", visibility_timeout_s=30)
    job_ids = queue.enqueue_many(range(500))
    claims = queue.claim_batch(500)
    rival = children.start(reclaim_everything, address, clock.now() + timedelta(seconds=30))
    clock.advance(30)

    release_together([rival])
    acked = [claim.id for claim in reversed(claims) if claim.ack()]
    reclaimed = rival.result()

    assert sorted(acked + reclaimed) == job_ids
    assert [job.id for job in queue.jobs(limit=500)] == sorted(reclaimed)
