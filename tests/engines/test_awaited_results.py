"""On Postgres, an ack that deletes its job sends a NOTIFY only while someone waits for a result."""

import pytest

import alkstore
from alkstore_adapters.postgres.wakeups import listener, notifier
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.complete import ack_and_claim
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import job_row
from tests.support.waiting import in_background, wait_until

pytestmark = pytest.mark.parametrize(("engine", "api"), [("postgres", "sync")])


def test_acks_notify_only_while_someone_waits(live_store, statements, monkeypatch):
    monkeypatch.setattr(listener, "_CHECK_EVERY_S", 0.05)
    monkeypatch.setattr(notifier.WakeNotifier, "_should_send", lambda *_: True)
    queue, runtime = live_store.queue("q"), runtime_of(live_store)

    def notifies():
        """How many of the four statements that delete jobs were followed by a NOTIFY."""
        queue.enqueue_many(range(6))
        before = statements["notify"]
        assert queue.claim().ack()
        assert queue.ack_batch(queue.claim_batch(2)) == 2
        assert queue.ack_batch([queue.claim(), queue.claim()]) == 2
        job = job_row(queue.get_job(queue.claim().id))
        assert runtime.run(ack_and_claim(runtime.ports, [transitions.ack(job)], ClaimRequest("q", 1, "w", 7)))[
            0
        ].applied
        return statements["notify"] - before

    assert notifies() == 0
    job_id = queue.enqueue(0, delay=3600)
    waiter = in_background(queue.wait_result, job_id)
    wait_until(lambda: notifies() == 4)
    assert queue.cancel(job_id)
    with pytest.raises(alkstore.JobNotFound):
        waiter.result()
    wait_until(lambda: notifies() == 0)
