"""`@app.outbox`: workers and `drain` deliver an outbox's messages."""

from dataclasses import dataclass

import pytest

from alkstore import AsyncClaim, Claim, Fail, InvalidArgument, Retry, Snooze
from tests.support.jobs import payloads, seconds

pytestmark = pytest.mark.contract(version="1.1.0", adr=33)


@dataclass
class Hook:
    order: int


@pytest.fixture
def declare(app, handler):
    return lambda function: app.outbox("hooks")(handler(function))


@pytest.fixture
def hooks(app):
    return app.store.outbox("hooks")


def test_committed_messages_are_delivered_with_their_annotated_type(app, api, declare, hooks, work):
    claims = []

    @declare
    def deliver(claim: Claim[Hook]):
        claims.append(claim)

    with app.store.transaction() as tx:
        message_id = hooks.enqueue({"order": 42}, tx=tx)
    app.store.outbox("undeclared").enqueue("left alone")
    work(app)
    (claim,) = claims
    assert (claim.id, claim.payload, type(claim)) == (message_id, Hook(42), Claim if api == "sync" else AsyncClaim)
    assert (payloads(hooks.queue), payloads(app.store.outbox("undeclared").queue)) == ([], ["left alone"])


def test_any_exception_retries_by_the_messages_own_options(app, declare, work, clock):
    errors = [KeyError(), Fail(), Snooze(1), Retry(90)]

    @declare
    def deliver(claim):
        raise errors[claim.payload] from ConnectionError("HTTP 429")

    hooks = app.store.outbox("hooks", retry_delays=[7], max_attempts=2)
    hooks.queue.enqueue_many(range(len(errors)))
    work(app)
    assert [job.run_at - clock.now() for job in hooks.queue.jobs()] == [seconds(wait) for wait in [7, 7, 7, 90]]
    clock.advance(90)
    work(app)
    assert ["HTTP 429" in job.last_error for job in hooks.queue.jobs(state="dead")] == [True] * len(errors)


def test_deliver_may_complete_the_claim_itself(app, api, hooks, work, caplog):
    async def refuse(claim):
        await claim.fail("gone for good")

    app.outbox("hooks")(refuse if api == "async" else lambda claim: claim.fail("gone for good"))
    hooks.enqueue("x")
    work(app)
    assert [(job.state, job.last_error) for job in hooks.queue.jobs()] == [("dead", "gone for good")]
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_an_order_key_keeps_messages_in_order_through_a_retry(app, declare, hooks, work, clock):
    sent = []

    @declare
    def deliver(claim):
        sent.append(claim.payload)
        if len(sent) == 1:
            raise Retry(5)

    for n in range(3):
        hooks.enqueue(n, order_key="customer")
    work(app)
    clock.advance(5)
    work(app)
    assert sent == [0, 0, 1, 2]


def test_drain_counts_deliveries_and_raises_their_errors(declare, hooks, drain):
    declare(lambda claim: 1 / claim.payload)
    hooks.enqueue(1)
    assert drain() == 1
    hooks.enqueue(0)
    with pytest.raises(ZeroDivisionError):
        drain()


def test_on_failure_hears_of_a_failed_delivery(make_app, handler, work):
    failures = []
    app = make_app(on_failure=lambda job, error: failures.append((job.payload, type(error))))
    app.outbox("hooks")(handler(lambda claim: 1 / claim.payload))
    app.store.outbox("hooks").enqueue(0)
    work(app)
    assert failures == [(0, ZeroDivisionError)]


def test_a_worker_that_is_given_queues_delivers_only_the_outboxes_among_them(app, declare, hooks, twin):
    declare(lambda claim: None)
    hooks.enqueue("x")
    twin(app).run_worker(burst=True, queues=["default"])
    assert payloads(hooks.queue) == ["x"]
    twin(app).run_worker(burst=True, queues=[hooks.queue.name])
    assert payloads(hooks.queue) == []


def test_a_bad_declaration_is_refused(app, declare):
    with pytest.raises(InvalidArgument, match="takes one argument"):
        declare(lambda: None)
    with pytest.raises(InvalidArgument, match="name"):
        app.outbox("")(lambda claim: None)
    declare(lambda claim: None)
    with pytest.raises(InvalidArgument, match="already has a function"):
        declare(lambda claim: None)
