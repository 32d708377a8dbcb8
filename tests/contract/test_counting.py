"""Counts stay exact, and lists complete, among many done jobs."""

import pytest

from tests.support.done_jobs import add_done

pytestmark = pytest.mark.contract(version="1.1.0", adr=39)


def test_a_program_gets_the_exact_number_of_done_jobs(store, database):
    add_done(database, store, 10_500)
    assert store.queue("q").stats().done == store.queues()["q"].done == 10_500


@pytest.mark.parametrize("limit", [1, 3, 100])
def test_every_kind_of_pending_job_is_listed_among_done_ones(store, database, limit):
    queue, keys = store.queue("q"), [{"concurrency_key": "c"}, {"order_key": "o"}, {"fair_key": "f"}]
    queue.enqueue(0, concurrency_key="c")
    queue.enqueue(0, order_key="o")
    assert len(queue.claim_batch(2)) == 2
    first = queue.enqueue(0)
    add_done(database, store, 4200, "other")
    kinds = [{}, {"delay": 60}, *keys, *(key | {"fair_key": "f"} for key in keys)]
    middle = [queue.enqueue(0, **options) for options in kinds]
    for claim in queue.claim_batch(10):  # this parks the jobs whose key is at its limit
        claim.release()
    elsewhere = store.queue("elsewhere").enqueue(0)
    add_done(database, store, 4200, "other")
    last = queue.enqueue(0)
    pending = [first, *middle, last]

    listed = []
    while page := queue.jobs(state="pending", after=listed[-1] if listed else 0, limit=limit):
        assert len(page) == min(limit, len(pending) - len(listed))
        listed += [job.id for job in page]

    assert listed == pending
    assert sorted(job.id for job in store.find_jobs(queue="q", state="pending")) == pending
    assert [job.id for job in store.find_jobs(state="pending")] == [last, elsewhere, *middle[::-1], first]
    assert store.find_jobs(queue="elsewhere", state="pending").cancel() == 1
    assert queue.purge("pending") == len(pending)
