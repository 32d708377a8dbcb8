"""A worker's usual turn acks and claims in one commit, which on Postgres is one statement."""

import pytest

from alkstore_adapters.postgres.engine import DIALECT
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.complete import ack_and_claim
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import job_row


@pytest.fixture
def api():
    return "sync"


def turn(store, acks, n=10):
    runtime = runtime_of(store)
    return runtime.run(ack_and_claim(runtime.ports, acks, ClaimRequest("q", n, "w", 77)))


def test_the_statement_has_claim_fast_word_for_word():
    assert DIALECT.templates["claim_fast"].text in DIALECT.templates["ack_and_claim"].text


def test_it_writes_what_single_acks_write_and_claims_what_a_claim_does(store):
    results = [None, '"café\\u0000"', '{"b":1,"a":[1e999,2.50]}', "null"]
    for name in ("q", "single"):
        for retention_s in (0, 60):
            store.queue(name, done_retention_s=retention_s).enqueue_many(results)
        store.queue(name).enqueue_many(["last", "left"], priority=-2)
        store.queue(name).enqueue("next", priority=-1, meta={"rare": "field"}, expires=60)
    acks = {
        name: [transitions.ack(job_row(store.queue(name).claim().job), result) for result in results * 2]
        for name in ("q", "single")
    }
    runtime = runtime_of(store)
    for ack in acks["single"]:
        assert runtime.run(runtime.ports.completions.complete(ack))
    store.queue("single").claim_batch(2, worker_id="w")

    written, claimed = turn(store, acks["q"], 2)

    assert written == ({ack.job.claim_key for ack in acks["q"]}, set())
    assert claimed == [job_row(store.queue("q").get_job(job.id)) for job in claimed]
    assert [job.payload for job in claimed] == ['"next"', '"last"']
    both = [[job_row(job)._replace(id=0, queue="", token=0) for job in store.queue(name).jobs()] for name in acks]
    assert both[0] == both[1]


def test_a_stale_ack_changes_nothing_even_beside_the_jobs_new_claim(store, clock):
    queue = store.queue("q", visibility_timeout_s=5, done_retention_s=60)
    queue.enqueue_many(["acked again", "still running"])
    stale = [transitions.ack(job_row(claim.job), '"stale"') for claim in queue.claim_batch(2)]
    clock.advance(5)
    fresh = transitions.ack(job_row(queue.claim_batch(2)[0].job), '"fresh"')

    for acks, applied in (([stale[1]], set()), ([fresh, *stale], {fresh.job.claim_key})):
        assert turn(store, acks) == ((applied, set()), [])

    assert [(job.state, job.result) for job in queue.jobs()] == [("done", "fresh"), ("processing", None)]


def test_acks_from_several_claims_are_each_matched_with_their_own_token(store):
    queue = store.queue("q")
    queue.enqueue_many(["first", "second", "third"])
    first, second, third = (job_row(queue.claim().job) for _ in range(3))
    acks = [transitions.ack(job) for job in (first, second, third._replace(token=first.token))]

    assert turn(store, acks) == (({first.claim_key, second.claim_key}, set()), [])
    assert [job.payload for job in queue.jobs()] == ["third"]


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_locked_job_is_skipped_and_holds_up_nothing(store, connect):
    queue = store.queue("q")
    queue.enqueue_many(["locked", "acked", "next"])
    locked, acked = queue.claim_batch(2)
    locked.ack(tx=connect())

    written, claimed = turn(store, [transitions.ack(job_row(claim.job)) for claim in (locked, acked)])

    assert written == ({job_row(acked.job).claim_key}, {job_row(locked.job).claim_key})
    assert [job.payload for job in claimed] == ['"next"']


def test_a_paused_queue_takes_the_acks_and_gives_no_job(store):
    queue = store.queue("q")
    queue.enqueue_many(["acked", "held back"])
    ack = transitions.ack(job_row(queue.claim().job))
    queue.pause()
    assert turn(store, [ack]) == (({ack.job.claim_key}, set()), [])
