"""Fair keys: within a priority, the keys that have ready jobs take turns."""

import itertools
from collections import Counter

import pytest

from tests.support.jobs import claimed, run, seconds
from tests.support.waiting import in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.1.0", adr=32)


def backlog(queue, key, count=30, **options):
    """Each job's payload is its key."""
    queue.enqueue_many([key] * count, fair_key=key, **options)


def take(queue, count, batch=1):
    return [claim.payload for _ in range(count // batch) for claim in queue.claim_batch(batch)]


@pytest.mark.parametrize("batch", [1, 4])
def test_keys_share_equally_whatever_their_backlogs_and_jobs_with_no_key_share_one_turn(queue, batch):
    for key, count in [("big", 200), (None, 50), ("small", 4)]:
        backlog(queue, key, count)
    assert Counter(take(queue, 12, batch)) == {"big": 4, None: 4, "small": 4}
    assert Counter(take(queue, 8, batch)) == {"big": 4, None: 4}


def test_a_new_key_gets_a_job_within_twice_as_many_claims_as_there_are_keys(queue):
    for key in "bdf":
        backlog(queue, key)
    for newcomer in ["a", "c", "e", "g", None]:
        take(queue, 2)
        backlog(queue, newcomer, 1)
        assert newcomer in take(queue, 2 * 4)


def test_a_light_key_that_has_run_out_does_not_lengthen_the_others_turns(queue):
    backlog(queue, "a", 1, fair_weight=0.01)
    assert take(queue, 1) == ["a"]
    for key in "bc":
        backlog(queue, key)
    assert set(take(queue, 2 * 2)) == {"b", "c"}


@pytest.mark.parametrize("batch", [1, 6])
def test_shares_follow_the_weights(store, batch):
    for weights, shares in [((1, 2, 3), (3, 6, 9)), ((0.5, 0.75, 1), (4, 6, 8))]:
        queue = store.queue(str(weights))
        for key, weight in zip("abc", weights, strict=True):
            backlog(queue, key, fair_weight=weight)
        assert Counter(take(queue, 18, batch)) == dict(zip("abc", shares, strict=True))
        assert {job.fair_key: job.fair_weight for job in queue.jobs()} == dict(zip("abc", weights, strict=True))


def test_priority_comes_before_turns_and_a_keys_jobs_go_in_claim_order(queue, clock):
    queue.enqueue("low", fair_key="a", priority=-1)
    queue.enqueue_many(["a2", "a3"], fair_key="a")
    queue.enqueue("a1", fair_key="a", run_at=clock.now() - seconds(1))
    queue.enqueue("b1", fair_key="b")
    queue.enqueue_many(["high 1", "high 2"], fair_key="z", priority=1)
    queue.enqueue("highest", priority=2)
    assert claimed(queue) == ["highest", "high 1", "high 2", "a1", "b1", "a2", "a3", "low"]


def test_one_key_may_have_every_slot_and_a_batch_is_filled(queue):
    backlog(queue, "alone", 40)
    backlog(queue, "not yet", delay=60)
    assert take(queue, 20, batch=20) == ["alone"] * 20
    backlog(queue, "brief", 1)
    assert Counter(claimed(queue)) == {"alone": 20, "brief": 1}


def test_a_flood_of_one_off_keys_starves_no_one(store, queue):
    visitors = (f"visitor {number:04}" for number in itertools.count())  # each sorts after all that came before it

    def arrive(count):
        with store.transaction() as tx:
            for key in itertools.islice(visitors, count):
                backlog(queue, key, 1, tx=tx)

    backlog(queue, "regular")
    arrive(220)  # more keys than a claim lists at a time
    served = take(queue, 200, batch=200)
    arrive(200)
    served += take(queue, 200, batch=200)
    assert served.count("regular") == 2
    assert [key for key in served if key != "regular"] == [f"visitor {number:04}" for number in range(398)]


def test_stores_that_each_claim_once_take_turns_too(open_store, clock, queue):
    for key in [None, "a", "b"]:
        backlog(queue, key)
    served = [open_store(clock=clock).queue("emails").claim().payload for _ in range(6)]
    assert served == [None, "a", "b"] * 2


def test_a_job_that_comes_back_takes_turns_under_its_key(queue, clock):
    backlog(queue, "a", 4)
    retried, released, failed, _lapsing = queue.claim_batch(4)
    backlog(queue, "a", 1, delay=5)
    assert (retried.retry("later", delay=5), released.release(), failed.fail("broken")) == (True, True, True)
    assert queue.requeue(failed.id)
    clock.advance(300)
    backlog(queue, None)
    assert take(queue, 10) == [None, "a"] * 5


def test_an_expired_or_cancelled_job_is_not_claimed(queue, clock):
    queue.enqueue("expired", fair_key="a", expires=1)
    assert queue.cancel(queue.enqueue("cancelled", fair_key="b"))
    queue.enqueue("kept", fair_key="b")
    clock.advance(1)
    assert (claimed(queue), queue.stats().dead) == (["kept"], 1)


def test_with_order_keys_tenants_take_turns_and_each_key_stays_in_order(queue):
    for customer in "xyz":
        queue.enqueue_many([f"{customer}1", f"{customer}2"], fair_key="big", order_key=customer)
    queue.enqueue_many(["s1", "s2"], fair_key="small", order_key="s")
    firsts = queue.claim_batch(10)
    assert [claim.payload for claim in firsts] == ["x1", "s1", "y1", "z1"]
    assert queue.ack_batch(firsts) == 4
    assert run(queue) == ["x2", "s2", "y2", "z2"]


def test_with_a_concurrency_key_a_full_tenant_gives_up_its_turns_until_a_slot_is_free(queue):
    backlog(queue, "capped", 50, concurrency_key="capped", concurrency_limit=2)
    queue.enqueue("capped, other work", fair_key="capped")
    backlog(queue, "free", 5)
    claims = queue.claim_batch(100)
    assert Counter(claim.payload for claim in claims) == {"capped": 2, "capped, other work": 1, "free": 5}
    assert (claimed(queue), queue.stats().ready) == ([], 48)
    assert queue.ack_batch(claims) == 8
    assert claimed(queue) == ["capped", "capped"]


def test_with_debounce_and_unique_keys(queue, clock):
    backlog(queue, "a")
    for edit in ["draft", "final"]:
        queue.enqueue(edit, fair_key="b", debounce_key="k", delay=1)
        queue.enqueue(f"unique {edit}", fair_key="c", unique_key="k")
    clock.advance(1)
    assert take(queue, 5) == ["a", "final", "unique draft", "a", "a"]


def test_a_throttles_permits_are_shared_out_and_a_pause_stops_every_key(queue, clock):
    queue.throttle(1, per=10)
    for key in "ab":
        backlog(queue, key)
    served = []
    for _ in range(4):
        served += claimed(queue)
        clock.advance(10)
    queue.pause()
    assert (served, claimed(queue)) == (["a", "b", "a", "b"], [])


def test_stats_count_each_job_once(store, queue, clock):
    backlog(queue, "a", 3)
    clock.advance(7)
    backlog(queue, "b", 2, delay=1)
    backlog(queue, "c", 2, order_key="k")
    backlog(queue, "d", 2, concurrency_key="k")
    stats = store.queues()["emails"]
    assert (stats.ready, stats.scheduled, stats.oldest_ready_age_s) == (7, 2, 7)
    assert len(claimed(queue)) == 5
    assert (queue.stats().ready, queue.stats().processing, len(queue.jobs(state="pending"))) == (2, 5, 4)


def test_keys_are_exact_text(queue):
    keys = ["k", "K", "1", "01", "null", " k", '["k"]', "'\"\\%", "\u2028é", "\uffff", "🐘" * 255]
    for key in keys:
        backlog(queue, key, 2)
    assert sorted(take(queue, len(keys))) == sorted(keys)


@pytest.mark.parametrize("engine", ["postgres"])
def test_an_open_transaction_stalls_no_one(queue, connect):
    connection = connect()
    locked, _ = queue.enqueue_many(["locked", "a"], fair_key="a")
    queue.enqueue("uncommitted", fair_key="b", tx=connection)
    assert queue.cancel(locked, tx=connection)
    in_background(backlog, queue, "b", 1).result()
    assert in_background(claimed, queue).result() == ["a", "b"]
    connection.rollback()
    assert claimed(queue) == ["locked"]


def test_a_waiter_wakes_for_a_job_with_a_fair_key(open_store):
    waiter = start_waiting(open_store().queue("emails").claim, timeout=None)
    open_store().queue("emails").enqueue("soon", fair_key="a", delay=0.02)
    assert waiter.result().payload == "soon"
