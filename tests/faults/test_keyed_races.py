"""Unique and concurrency keys hold between open transactions, and between processes."""

import time
from itertools import pairwise

import pytest

from tests.support.jobs import ids
from tests.support.orders import Orders
from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import start_waiting, wait_until

CONTENDERS = 8
JOBS = 120


@pytest.mark.parametrize("outcome", ["commit", "rollback"])
def test_a_rival_for_an_uncommitted_unique_key_gets_the_one_job_and_a_usable_transaction(
    live_store, connect, database, outcome
):
    queue, orders, first = live_store.queue("reports"), Orders(database), connect()

    def rival():
        with live_store.transaction() as tx:
            job_id = queue.enqueue("second", unique_key="daily", tx=tx)
            orders.add(tx, 1)
        return job_id

    queue.enqueue("first", unique_key="daily", tx=first)
    waiting = start_waiting(rival)
    getattr(first, outcome)()

    assert [waiting.result()] == ids(queue.jobs())
    assert queue.claim().payload == ("first" if outcome == "commit" else "second")
    assert orders.committed() == [1]


def hold_until_killed(parent, address):
    with address.open() as store:
        job = store.queue("keyed").claim().job
        parent.send((job.claimed_at.timestamp(), job.claim_expires_at.timestamp()))
        parent.receive()


def contend(parent, address):
    spans = []
    with address.open(busy_timeout_s=60) as store:
        queue = store.queue("keyed")
        wait_at_gate(parent)
        while not parent.has_spoken():
            for claim in queue.claim_batch(2, timeout=0.1):
                since = time.time()
                time.sleep(0.002)
                spans.append((since, min(time.time(), claim.job.claim_expires_at.timestamp()), claim.id))
                claim.ack()
    return spans


def test_eight_processes_never_share_a_keys_slot_and_a_killed_holder_gives_it_back(sync_address, children):
    with sync_address.open(busy_timeout_s=60) as store:
        queue = store.queue("keyed", visibility_timeout_s=1, max_attempts=1000)
        job_ids = queue.enqueue_many(range(JOBS), concurrency_key="account")
        apis = ["sync", "async"] * (CONTENDERS // 2)
        contenders = [children.start(contend, sync_address.using(api)) for api in apis]
        victim = children.start(hold_until_killed, sync_address)
        victims_span = (*victim.receive(), job_ids[0])
        release_together(contenders)
        victim.kill()
        wait_until(lambda: not queue.jobs(limit=1), 90, interval=0.05)
    for contender in contenders:
        contender.send("stop")
    spans = [span for contender in contenders for span in contender.result()]

    assert {job_id for *_, job_id in spans} == set(job_ids)
    live = sorted(span for span in [victims_span, *spans] if span[0] < span[1])
    assert [(earlier, later) for earlier, later in pairwise(live) if later[0] < earlier[1]] == []
