"""A planner that believes the table is tiny may run a LIMIT subquery once per row."""

import pytest


@pytest.mark.parametrize("analyzed_rows", [0, 1])
def test_a_claim_takes_no_more_than_it_asked_for(store, database, analyzed_rows):
    queue = store.queue("jobs")
    job_ids = queue.enqueue_many(range(analyzed_rows))
    database.execute(f"ANALYZE {database.table('jobs')}")
    job_ids += queue.enqueue_many(range(1000))

    assert queue.claim().id == job_ids[0]
    assert queue.stats().processing == 1
    assert [claim.id for claim in queue.claim_batch(3)] == job_ids[1:4]
    assert queue.stats().processing == 4
