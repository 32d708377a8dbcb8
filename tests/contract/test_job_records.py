"""What a job records about itself: its task, meta, reason and history."""

from enum import StrEnum
from types import MappingProxyType

import pytest

from alkstore import Attempt, InvalidArgument, Reason
from tests.support.jobs import seconds

pytestmark = pytest.mark.contract(version="1.1.0", adr=26)

META = {"request": "Zoë \0 \ud800 '%", "n": 2**70, "ratio": 0.1, "urgent": True, "none": None, "": ""}
TASK_OF = [
    ({"task": "shop.charge", "kwargs": {}}, "shop.charge"),
    ({"kwargs": {"task": "inner", "pad": "x" * 5000}, "trace": 1, "task": 'Zoë "100%"'}, 'Zoë "100%"'),
    ({"task": "buy milk"}, None),
    ({"task": "shop.charge", "kwargs": []}, None),
    ({"task": 7, "kwargs": {}}, None),
    ({"task": "no\0name", "kwargs": {}}, None),
    ({"inner": {"task": "shop.charge", "kwargs": {}}}, None),
    ('{"task":"shop.charge","kwargs":{}}', None),
    (None, None),
]


def story(queue, job_id):
    return [(attempt.number, attempt.reason, attempt.error) for attempt in queue.history(job_id)]


def test_a_job_has_a_task_only_if_its_payload_is_a_call(queue):
    payloads, tasks = map(list, zip(*TASK_OF, strict=True))
    for payload in payloads:
        queue.enqueue(payload)
    queue.enqueue_many(payloads)
    assert [job.task for job in queue.jobs()] == tasks * 2
    assert [claim.job.task for claim in queue.claim_batch(100)] == tasks * 2


def test_a_schedules_job_has_the_task_of_its_latest_payload(store, queue, clock):
    for payload, _ in TASK_OF[:3]:
        store.schedule("nightly", "@every 1m", "emails", payload)
        clock.advance(60)
        assert store.tick() == 1
    assert [job.task for job in queue.jobs()] == [task for _, task in TASK_OF[:3]]


def test_meta_comes_back_equal_and_leaves_the_payload_alone(store, queue):
    queue.enqueue("one", meta=META)
    queue.enqueue_many(["two", "three"], meta=MappingProxyType(META))
    with store.transaction() as tx:
        queue.enqueue("four", meta=META, delay=-1, unique_key="k", tx=tx)
    assert [(job.payload, job.meta) for job in queue.jobs()] == [(n, META) for n in ("one", "two", "three", "four")]
    assert [claim.job.meta for claim in queue.claim_batch(4)] == [META] * 4


def test_meta_is_empty_by_default_and_a_reader_cannot_change_it(queue):
    for options in ({}, {"meta": None}, {"meta": {}}):
        job = queue.get_job(queue.enqueue(1, **options))
        job.meta["added"] = 1
        assert job.meta == {}


def test_meta_survives_a_retry_and_a_requeue(queue):
    job_id = queue.enqueue(1, meta={"colour": StrEnum("Colour", "red").red})
    queue.claim().retry("no", delay=0)
    queue.claim().fail("no")
    queue.requeue(job_id)
    assert queue.claim().job.meta == {"colour": "red"}


def test_meta_may_be_exactly_8_kib_encoded(queue):
    largest = {"k": "x" * (8192 - len('{"k":""}'))}
    assert queue.get_job(queue.enqueue(1, meta=largest)).meta == largest
    for too_large in ({"k": largest["k"] + "x"}, {"k": "é" * 1400}):
        with pytest.raises(InvalidArgument, match="at most 8192 bytes"):
            queue.enqueue(1, meta=too_large)


def test_bad_meta_is_refused_and_leaves_the_transaction_usable(store, queue):
    with store.transaction() as tx:
        for bad in ("a=1", [("a", 1)], {1: "a"}, {"a": [1]}, {"a": {}}, {"a": b"x"}, {"a": float("nan")}):
            with pytest.raises(InvalidArgument, match="meta"):
                queue.enqueue("refused", meta=bad, tx=tx)
        queue.enqueue("kept", tx=tx)
    assert [job.payload for job in queue.jobs()] == ["kept"]


def test_the_reason_says_how_the_last_attempt_ended(store, clock):
    queue = store.queue("emails", max_attempts=9, done_retention_s=60)
    job_id = queue.enqueue(1)

    def after(complete):
        complete(queue.claim())
        job = queue.get_job(job_id)
        return job.state, job.reason

    assert queue.get_job(job_id).reason is None
    assert after(lambda claim: claim.retry("no", delay=0)) == ("pending", Reason.FAILED)
    assert after(lambda claim: claim.release()) == ("pending", None)
    assert after(lambda _: (clock.advance(300), store.maintain())) == ("pending", Reason.LEASE_EXPIRED)
    assert after(lambda claim: claim.fail("no")) == ("dead", Reason.FAILED)
    assert queue.requeue(job_id)
    assert queue.get_job(job_id).reason is None
    assert after(lambda claim: claim.retry("no", delay=0)) == ("pending", "failed")
    assert after(lambda claim: claim.ack()) == ("done", None)


def test_expiry_is_a_reason_but_not_an_attempt(store, queue, clock):
    job_id = queue.enqueue(1, expires=10)
    queue.claim().retry(KeyError("k"), delay=60)
    clock.advance(10)
    store.maintain()
    job = queue.get_job(job_id)
    assert (job.state, job.reason, job.error_type) == ("dead", Reason.EXPIRED, None)
    assert [attempt.reason for attempt in queue.history(job_id)] == [Reason.FAILED]


@pytest.mark.parametrize("text", ["claim expired", "expired", "timed out", "unknown task 'x': waiting"])
def test_an_errors_text_does_not_set_the_reason(queue, text):
    job_id = queue.enqueue(1)
    queue.claim().retry(text)
    assert queue.get_job(job_id).reason is Reason.FAILED
    assert story(queue, job_id) == [(1, Reason.FAILED, text)]


def test_an_attempt_says_who_ran_it_when_and_what_went_wrong(queue, clock):
    job_id, began = queue.enqueue(1), clock.now()
    claim = queue.claim(worker_id="a")
    clock.advance(2)
    claim.retry(KeyError("Zoë"), delay=1)
    assert queue.get_job(job_id).error_type == "builtins.KeyError"
    clock.advance(1)
    queue.claim(worker_id="b").fail("gave up \0")
    first, second = queue.history(job_id)
    assert isinstance(first, Attempt)
    assert (first.number, first.worker_id, first.started_at, first.ended_at) == (1, "a", began, began + seconds(2))
    assert (first.reason, first.error_type, first.error) == (Reason.FAILED, "builtins.KeyError", "KeyError: 'Zoë'")
    assert (second.number, second.worker_id, second.started_at) == (2, "b", began + seconds(3))
    assert (second.error_type, second.error) == (None, queue.get_job(job_id).last_error)


def test_history_keeps_the_first_attempt_and_the_latest_24(queue):
    job_id = queue.enqueue(1, max_attempts=27)
    for number in range(1, 28):
        queue.claim().retry(f"error {number}", delay=0)
        if number == 25:
            assert [attempt.number for attempt in queue.history(job_id)] == list(range(1, 26))
    assert story(queue, job_id) == [(number, "failed", f"error {number}") for number in (1, *range(4, 28))]


def test_each_lapse_is_recorded_whoever_rescues_the_job(store, queue, clock):
    job_id = queue.enqueue(1, max_attempts=2)
    queue.claim(worker_id="a")
    clock.advance(300)
    queue.claim(worker_id="b")
    clock.advance(300)
    store.maintain()
    assert story(queue, job_id) == [(1, "lease_expired", "claim expired"), (2, "lease_expired", "claim expired")]
    assert [attempt.worker_id for attempt in queue.history(job_id)] == ["a", "b"]
    assert (queue.get_job(job_id).state, queue.get_job(job_id).reason) == ("dead", Reason.LEASE_EXPIRED)


def test_history_survives_a_requeue_and_success_adds_nothing(store):
    queue = store.queue("emails", done_retention_s=60)
    job_id = queue.enqueue(1)
    queue.claim().release()
    assert queue.history(job_id) == []
    queue.claim().fail("before")
    queue.requeue(job_id)
    queue.claim().retry("after", delay=0)
    assert queue.ack_batch([queue.claim()]) == 1
    assert story(queue, job_id) == [(1, "failed", "before"), (1, "failed", "after")]


def test_a_stale_holder_adds_nothing(queue, clock):
    job_id = queue.enqueue(1)
    stale = queue.claim()
    clock.advance(300)
    current = queue.claim()
    assert [stale.retry("stale"), stale.fail("stale")] == [False, False]
    assert current.fail("current")
    assert not current.fail("again")
    assert story(queue, job_id) == [(1, "lease_expired", "claim expired"), (2, "failed", "current")]


def test_history_goes_with_its_job_and_belongs_to_its_queue(store, queue):
    acked, cancelled, purged = job_ids = queue.enqueue_many([1, 2, 3])
    for claim in queue.claim_batch(3):
        claim.retry("no", delay=0)
    assert [len(queue.history(job_id)) for job_id in job_ids] == [1, 1, 1]
    assert store.queue("other").history(acked) == []
    queue.claim().ack()
    queue.cancel(cancelled)
    queue.purge("pending")
    assert [queue.history(job_id) for job_id in (acked, cancelled, purged)] == [[], [], []]


def test_an_outbox_records_a_failed_delivery(store):
    def deliver(claim):
        raise ConnectionError("refused")

    outbox = store.outbox("webhooks")
    job_id = outbox.enqueue(1, meta={"request": "r"})
    outbox.run_once(deliver)
    assert [attempt.error_type for attempt in outbox.queue.history(job_id)] == ["builtins.ConnectionError"]
    assert outbox.queue.get_job(job_id).meta == {"request": "r"}
