"""Deliveries that outlast their lease, and deliverers that die."""

import asyncio

import alkstore
from tests.support.processes import wait_at_gate
from tests.support.waiting import PATIENCE_S

LEASE_S = 1


def deliver_slowly(parent, address):
    async def block_the_loop(claim):
        wait_at_gate(parent)

    async def deliver_async():
        async with await alkstore.aopen(address.url, **address.options) as store:
            return await store.outbox("mail").run_once(block_the_loop)

    if address.api == "async":
        return asyncio.run(deliver_async())
    with address.open() as store:
        return store.outbox("mail").run_once(lambda claim: wait_at_gate(parent))


def test_the_claim_is_renewed_during_a_long_delivery(address, children, live_store):
    outbox = live_store.outbox("mail", visibility_timeout_s=LEASE_S, done_retention_s=60)
    job_id = outbox.enqueue("letter")
    deliverer = children.start(deliver_slowly, address)
    deliverer.receive()

    assert outbox.queue.claim(timeout=2 * LEASE_S) is None

    deliverer.send()
    assert deliverer.result() is True
    job = outbox.queue.get_job(job_id)
    assert (job.state, job.attempts) == ("done", 1)


def test_a_killed_deliverers_message_is_delivered_again(sync_address, children):
    with sync_address.open() as store:
        outbox = store.outbox("mail", visibility_timeout_s=LEASE_S)
        job_id = outbox.enqueue("letter")
        deliverer = children.start(deliver_slowly, sync_address)
        deliverer.receive()

        deliverer.kill()

        claim = outbox.queue.claim(timeout=PATIENCE_S)
        assert (claim.id, claim.attempts) == (job_id, 2)
