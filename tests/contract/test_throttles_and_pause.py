"""Pausing, throttling and rate limits, and that flow control leaves nothing behind."""

import time

import pytest

from alkstore import InvalidArgument, InvalidName, Throttle
from alkstore.testing import ManualClock
from tests.support.jobs import TICK, payloads, seconds
from tests.support.waiting import start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=14)


class CountingClock(ManualClock):
    """Every look at the queue reads the store's clock."""

    reads = 0

    def now(self):
        self.reads += 1
        return super().now()


def test_a_paused_queue_accepts_jobs_and_gives_none_out_to_any_store(store, queue, open_store, clock):
    elsewhere = open_store(clock=clock).queue("emails")
    queue.enqueue("running")
    running = queue.claim()
    queue.pause()
    queue.pause()
    elsewhere.enqueue("waiting")
    store.queue("other").enqueue("x")
    assert (queue.claim(), elsewhere.claim_batch(5), elsewhere.stats().paused) == (None, [], True)
    assert store.queue("other").claim().payload == "x"
    assert running.heartbeat()
    assert running.ack()
    elsewhere.resume()
    assert (queue.claim().payload, queue.stats().paused) == ("waiting", False)


def test_a_paused_queue_is_listed_and_still_takes_back_and_expires(store, queue, clock):
    queue.pause()
    assert store.queues()["emails"].paused
    queue.resume()
    queue.enqueue("lapsed")
    assert queue.claim()
    queue.enqueue("expired", expires=5)
    queue.pause()
    clock.advance(300)
    assert queue.claim() is None
    assert (payloads(queue, state="pending"), payloads(queue, state="dead")) == (["lapsed"], ["expired"])


def test_a_throttle_gives_a_burst_and_then_its_rate_to_all_stores_together(queue, open_store, clock):
    elsewhere = open_store(clock=clock).queue("emails")
    queue.enqueue_many(range(20))
    queue.throttle(10, seconds(5), burst=3)
    assert elsewhere.stats().throttle == Throttle(10, 5, 3)
    assert (len(queue.claim_batch(2)), len(elsewhere.claim_batch(9))) == (2, 1)
    clock.advance(seconds(0.5) - TICK)
    assert queue.claim() is None
    clock.advance(TICK)
    assert len(queue.claim_batch(9)) == 1
    clock.advance(100)
    assert len(queue.claim_batch(9)) == 3
    elsewhere.unthrottle()
    assert (len(queue.claim_batch(20)), queue.stats().throttle) == (13, None)


def test_only_claims_that_get_a_job_are_charged_and_a_release_is_not_refunded(queue):
    queue.throttle(1, 60, burst=2)
    assert queue.claim() is None
    queue.enqueue_many(["a", "b"], concurrency_key="k")
    (first,) = queue.claim_batch(2)
    assert queue.claim() is None
    assert first.release()
    assert queue.claim().release()
    assert queue.claim() is None


def test_neither_the_same_throttle_again_nor_a_pause_hands_out_a_new_burst(store, queue):
    queue.enqueue_many(range(9))
    queue.throttle(1, 60)
    assert len(queue.claim_batch(9)) == 1
    queue.throttle(1, 60)
    queue.pause()
    queue.resume()
    store.maintain()
    assert queue.claim() is None
    queue.throttle(1, 60, burst=2)
    assert len(queue.claim_batch(9)) == 2
    queue.pause()
    queue.unthrottle()
    assert queue.claim() is None


@pytest.mark.parametrize("obstacle", ["pause", "throttle", "key"])
def test_a_held_back_waiter_does_not_spin_and_goes_on_when_let_through(open_store, clock, obstacle):
    counting = CountingClock(clock.now())
    queue, operator = open_store(clock=counting).queue("emails"), open_store(clock=clock).queue("emails")
    if obstacle == "throttle":
        operator.throttle(1, 3600)
    operator.enqueue_many(["first", "second"], concurrency_key="k" if obstacle == "key" else None)
    first = operator.claim()
    if obstacle == "pause":
        operator.pause()
    counting.reads = 0
    assert queue.claim() is None
    reads_per_look, counting.reads = counting.reads, 0
    started = time.monotonic()
    waiter = start_waiting(queue.claim, timeout=None)
    time.sleep(0.15)
    # The first three polls come at once. After those, a store with a test clock polls every 20 ms.
    assert 0 < counting.reads / reads_per_look <= 3 + (time.monotonic() - started) / 0.02
    {"pause": operator.resume, "throttle": operator.unthrottle, "key": first.ack}[obstacle]()
    assert waiter.result().payload == "second"


def test_a_throttled_waiter_goes_on_by_time_alone(live_store):
    queue = live_store.queue("emails")
    queue.throttle(20, 1)
    queue.enqueue_many(["a", "b"])
    first, second = (queue.claim(timeout=None).job for _ in range(2))
    assert second.claimed_at - first.claimed_at >= seconds(0.05)


def test_rate_delay_takes_a_slot_or_says_how_long_to_wait(store, open_store, clock):
    elsewhere = open_store(clock=clock)
    assert [each.rate_delay("api", 4, 1, burst=2) for each in (store, elsewhere) * 2] == [0, 0, 0.25, 0.25]
    assert store.rate_delay("other", 4, 1) == 0
    clock.advance(seconds(0.25) - TICK)
    store.maintain()
    assert store.rate_delay("api", 4, 1, burst=2) == 1e-6
    clock.advance(TICK)
    assert [store.rate_delay("api", 4, seconds(1), burst=2) for _ in range(2)] == [0, 0.25]


def test_bad_rates_are_refused(store, queue):
    for limit, per, burst in [(0, 1, 1), (1.5, 1, 1), (1, 0, 1), (1, float("nan"), 1), (1, 1, 0), (1, 3600, 2**31 - 1)]:
        with pytest.raises(InvalidArgument):
            queue.throttle(limit, per, burst=burst)
        with pytest.raises(InvalidArgument):
            store.rate_delay("api", limit, per, burst=burst)
    with pytest.raises(InvalidName):
        store.rate_delay("", 1, 1)
    assert queue.stats().throttle is None


def test_nothing_is_kept_for_a_key_a_rate_or_a_queue_that_is_no_longer_used(store, queue, database, clock):
    def kept():
        tables = ("vacancies", "gates", "rates")
        return [database.execute(f"SELECT count(*) FROM {database.table(name)}")[0][0] for name in tables]

    queue.throttle(100, 1, burst=100)
    for key in "abc":
        queue.enqueue(key, concurrency_key=key, unique_key=key)
        assert store.rate_delay(key, 1, 60) == 0
    acked, cancelled, failed = queue.claim_batch(3)
    queue.pause()
    assert (acked.ack(), queue.cancel(cancelled.id), failed.fail("x"), queue.purge("dead")) == (True, True, True, 1)
    assert all(kept())
    queue.unthrottle()
    queue.resume()
    clock.advance(300)
    store.maintain()
    assert (kept(), store.queues()) == ([0, 0, 0], {})
