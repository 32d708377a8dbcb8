"""Concurrency keys: who may start, and that a slot always comes back."""

import pytest

from alkstore import InvalidArgument, InvalidName
from tests.support.jobs import TICK, claimed, ids, payloads, seconds
from tests.support.waiting import start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=14)

LEASE_S = 300


def hold_and_park(queue, *waiting, **options):
    """The claim that fills the key "k", and the ids of the jobs parked behind it."""
    queue.enqueue("holder", concurrency_key="k", **options)
    holder = queue.claim()
    parked = queue.enqueue_many(waiting, concurrency_key="k")
    assert queue.claim() is None
    return holder, parked


def test_each_key_has_its_own_limit_and_holds_up_no_other_job(store, queue):
    queue.enqueue_many(["a1", "a2"], concurrency_key="a", priority=9)
    queue.enqueue_many(["b1", "b2", "b3"], concurrency_key="b", concurrency_limit=2)
    queue.enqueue("free")
    store.queue("other").enqueue("a3", concurrency_key="a")
    assert [claim.payload for claim in queue.claim_batch(4)] == ["a1", "b1", "b2", "free"]
    assert claimed(queue) == []
    assert claimed(store.queue("other")) == ["a3"]


def test_waiting_jobs_are_pending_use_no_attempts_and_start_in_claim_order(queue):
    holder, _ = hold_and_park(queue, "a", "b")
    queue.enqueue("urgent", concurrency_key="k", priority=1)
    assert queue.claim() is None
    assert [job.attempts for job in queue.jobs(state="pending")] == [0, 0, 0]
    assert (queue.stats().ready, queue.stats().processing) == (3, 1)
    queue.enqueue("c", concurrency_key="k")
    for expected in ["urgent", "a", "b", "c"]:
        assert holder.ack()
        (holder,) = queue.claim_batch(10)
        assert (holder.payload, holder.attempts) == (expected, 1)


def test_a_slot_comes_back_however_its_holder_settles(store, connect):
    connection = connect()

    def ack_and_commit(queue, claim):
        acked = claim.ack(tx=connection)
        connection.commit()
        return acked

    endings = {
        "ack": lambda queue, claim: claim.ack(),
        "ack with a result": lambda queue, claim: claim.ack("kept"),
        "ack in a batch": lambda queue, claim: queue.ack_batch([claim]),
        "ack with tx": ack_and_commit,
        "retry": lambda queue, claim: claim.retry("later"),
        "fail": lambda queue, claim: claim.fail("broken"),
        "release": lambda queue, claim: claim.release(delay=1),
    }
    for name, end in endings.items():
        queue = store.queue(name, done_retention_s=60 if "result" in name else 0)
        holder, _ = hold_and_park(queue, "next", "last")
        assert end(queue, holder)
        assert claimed(queue) == ["next"], name


@pytest.mark.parametrize("by_maintenance", [False, True])
def test_a_slot_comes_back_when_its_claim_lapses(store, queue, clock, by_maintenance):
    holder, _ = hold_and_park(queue, "next", "last", max_attempts=1)
    clock.advance(seconds(LEASE_S) - TICK)
    assert claimed(queue) == []
    clock.advance(TICK)
    if by_maintenance:
        store.maintain()
    assert claimed(queue) == ["next"]
    assert not holder.ack()
    assert claimed(queue) == []


def test_a_deleted_job_keeps_its_slot_until_its_holder_next_calls(store):
    calls = {"ack": (), "heartbeat": (), "release": (), "retry": ("x",), "fail": ("x",), "ack_batch": ()}
    for call, arguments in calls.items():
        for deletion in ["cancel", "purge"]:
            queue = store.queue(f"{deletion} {call}")
            holder, _ = hold_and_park(queue, "next", "last")
            assert queue.cancel(holder.id) if deletion == "cancel" else queue.purge("processing")
            store.maintain()
            assert claimed(queue) == [], queue.name
            assert not (queue.ack_batch([holder]) if call == "ack_batch" else getattr(holder, call)(*arguments))
            assert claimed(queue) == ["next"], queue.name


def test_a_cancelled_job_keeps_its_slot_until_its_deadline_whatever_an_earlier_holder_does(queue, clock):
    earlier, _ = hold_and_park(queue, "next", priority=1)
    assert earlier.release()
    assert queue.cancel(queue.claim().id)
    assert not earlier.ack()
    clock.advance(seconds(LEASE_S) - TICK)
    assert claimed(queue) == []
    clock.advance(TICK)
    assert claimed(queue) == ["next"]


@pytest.mark.parametrize("loss", ["cancel", "expiry", "twin"])
def test_a_slot_passes_on_when_the_job_it_was_meant_for_goes(store, queue, clock, loss):
    holder, _ = hold_and_park(queue)
    heir = queue.enqueue("heir", concurrency_key="k", unique_key="u", expires=5)
    queue.enqueue("last", concurrency_key="k")
    assert queue.claim() is None
    assert holder.ack()
    store.maintain()  # brings back the heir alone
    if loss == "cancel":
        assert queue.cancel(heir)
    else:
        clock.advance(5)
    if loss == "twin":
        queue.enqueue("twin", unique_key="u", delay=60)
    assert claimed(queue) == ["last"]


def test_waiting_jobs_can_expire_be_twins_be_cancelled_and_be_purged(store, queue, clock):
    holder, (cancelled, _) = hold_and_park(queue, "cancelled", "purged")
    expiring = queue.enqueue("expired", concurrency_key="k", unique_key="u", expires=5)
    assert queue.claim() is None
    assert queue.enqueue("twin", unique_key="u") == expiring
    clock.advance(5)
    store.maintain()
    assert payloads(queue, state="dead") == ["expired"]
    assert queue.cancel(cancelled)
    assert queue.purge("pending") == 1
    assert queue.requeue(expiring)
    assert claimed(queue) == []
    assert holder.ack()
    assert claimed(queue) == ["expired"]


def test_with_mixed_limits_each_job_goes_by_its_own(queue):
    for name, limit in [("a", 1), ("alone", 1), ("b", 3), ("pair", 2), ("c", 3), ("d", 3)]:
        queue.enqueue(name, concurrency_key="k", concurrency_limit=limit, priority=-(name == "pair"))
    running = queue.claim_batch(10)
    assert [claim.payload for claim in running] == ["a", "b", "c"]
    for finished, started in [(1, "d"), (2, "pair"), (2, "alone")]:
        for _ in range(finished):
            assert claimed(queue) == []
            assert running.pop(0).ack()
        running += queue.claim_batch(10)
        assert running[-1].payload == started


def test_a_rolled_back_ack_or_cancel_frees_no_slot(queue, connect):
    holder, _ = hold_and_park(queue, "next")
    connection = connect()
    for end in [lambda: holder.ack(tx=connection), lambda: queue.cancel(holder.id, tx=connection)]:
        assert end()
        connection.rollback()
        assert claimed(queue) == []
    assert holder.ack()
    assert claimed(queue) == ["next"]


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.parametrize("lock", ["cancel", "twin"])
def test_a_waiting_job_that_a_caller_locks_and_rolls_back_is_not_stranded(store, queue, connect, lock):
    holder, _ = hold_and_park(queue)
    waiting = queue.enqueue("next", concurrency_key="k", unique_key="u")
    assert queue.claim() is None
    connection = connect()
    assert queue.cancel(waiting, tx=connection) if lock == "cancel" else queue.enqueue(0, unique_key="u", tx=connection)
    assert holder.ack()
    assert claimed(queue) == []
    store.maintain()
    waiter = start_waiting(queue.claim, timeout=None)
    connection.rollback()
    assert waiter.result().id == waiting


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_callers_open_transaction_holds_up_no_claim_on_its_key(queue, connect):
    queue.enqueue_many(["a", "b", "c"], concurrency_key="k", concurrency_limit=2)
    connection = connect()
    queue.enqueue("d", concurrency_key="k", concurrency_limit=2, tx=connection)
    assert queue.claim().ack(tx=connection)
    assert claimed(queue) == ["b"]
    connection.commit()
    assert claimed(queue) == ["c"]


def test_a_waiter_wakes_when_a_slot_frees(open_store):
    holder, (waiting,) = hold_and_park(open_store().queue("emails"), "next")
    waiter = start_waiting(open_store().queue("emails").claim, timeout=None)
    assert holder.ack()
    assert waiter.result().id == waiting


def test_keys_are_exact_text(queue):
    keys = ["k", "K", "1", "01", "1.0", "null", "1/k", '["k"]', "'\"\\%", "\u2028é", "🐘" * 255]
    for key in keys:
        queue.enqueue_many([key, key], concurrency_key=key)
    for _ in range(2):
        claims = queue.claim_batch(100)
        assert [claim.payload for claim in claims] == keys
        assert queue.ack_batch(claims) == len(keys)


def test_bad_options_are_refused(queue):
    for limit in [0, -1, 2**31, 1.5, True]:
        with pytest.raises(InvalidArgument):
            queue.enqueue("x", concurrency_key="k", concurrency_limit=limit)
    with pytest.raises(InvalidArgument, match="needs a concurrency_key"):
        queue.enqueue("x", concurrency_limit=2)
    with pytest.raises(InvalidName):
        queue.enqueue("x", concurrency_key="")
    assert ids(queue.jobs()) == []


def test_the_outbox_obeys_keys_and_a_pause(store):
    outbox, delivered = store.outbox("mail"), []
    holder, _ = hold_and_park(outbox.queue)
    assert outbox.enqueue("a", concurrency_key="k", unique_key="u") == outbox.enqueue("twin", unique_key="u")
    outbox.enqueue("b", concurrency_key="k")
    outbox.enqueue("c", concurrency_key="k")

    def cancel_itself(claim):
        delivered.append(claim.payload)
        outbox.queue.cancel(claim.id)

    def refuse(claim):
        delivered.append(claim.payload)
        raise ConnectionError("the relay is down")

    assert not outbox.run_once(refuse)
    assert holder.ack()
    outbox.queue.pause()
    assert not outbox.run_once(refuse)
    outbox.queue.resume()
    assert all(outbox.run_once(deliver) for deliver in [cancel_itself, refuse, refuse])
    assert delivered == ["a", "b", "c"]
