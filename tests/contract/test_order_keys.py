"""Order keys: one job at a time, in the order of the enqueues."""

import pytest

from tests.support.jobs import TICK, claimed, payloads, run, seconds
from tests.support.waiting import in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.1.0", adr=31)

LEASE_S = 300
on_postgres = pytest.mark.parametrize("engine", ["postgres"])


def start_first(queue, **options):
    """The claim of "first", behind which "second" and "third" wait."""
    queue.enqueue("first", order_key="k", **options)
    queue.enqueue_many(["second", "third"], order_key="k")
    (first,) = queue.claim_batch(10)
    assert first.payload == "first"
    return first


def test_a_key_runs_one_job_at_a_time_and_holds_up_no_other(store, queue):
    queue.enqueue_many(["a1", "a2"], order_key="a")
    queue.enqueue_many(["b1", "b2"], order_key="b")
    queue.enqueue("free")
    queue.enqueue("limited", concurrency_key="a")
    queue.enqueue("debounced", debounce_key="a")
    store.queue("other").enqueue("elsewhere", order_key="a")
    a1, *others = queue.claim_batch(10)
    assert [claim.payload for claim in others] == ["b1", "free", "limited", "debounced"]
    assert (a1.job.order_key, a1.job.debounce_key, a1.job.skip_if_dead) == ("a", None, False)
    assert claimed(store.queue("other")) == ["elsewhere"]
    assert a1.ack()
    assert claimed(queue) == ["a2"]


def test_priority_and_delay_do_not_reorder_a_key(queue, clock):
    queue.enqueue("delayed", order_key="k", delay=10, priority=-1)
    queue.enqueue("urgent", order_key="k", priority=9)
    queue.enqueue("later", order_key="k", delay=20)
    queue.enqueue("overdue", order_key="k", run_at=clock.now() - seconds(60))
    assert (run(queue), queue.stats().ready, queue.stats().scheduled) == ([], 2, 2)
    clock.advance(10)
    assert run(queue) == ["delayed", "urgent"]
    clock.advance(10)
    assert run(queue) == ["later", "overdue"]


def test_a_keys_first_job_competes_with_other_jobs_by_its_own_priority(queue):
    queue.enqueue("low", order_key="a", priority=-1)
    queue.enqueue("behind low", order_key="a", priority=9)
    queue.enqueue("plain")
    queue.enqueue("high", order_key="b", priority=1)
    assert run(queue) == ["high", "plain", "low", "behind low"]


@pytest.mark.parametrize("setback", ["retry", "release", "lapse"])
def test_the_first_job_keeps_its_place(store, queue, clock, setback):
    first = start_first(queue)
    if setback == "retry":
        assert first.retry("later", delay=LEASE_S)
    elif setback == "release":
        assert first.release(delay=LEASE_S)
    clock.advance(seconds(LEASE_S) - TICK)
    store.maintain()
    assert claimed(queue) == []
    clock.advance(TICK)
    assert run(queue) == ["first", "second", "third"]


@pytest.mark.parametrize("skip_if_dead", [False, True])
def test_a_dead_job_halts_its_key_unless_it_is_to_be_skipped(store, clock, skip_if_dead):
    deaths = {
        "fail": lambda claim: claim.fail("broken"),
        "last retry": lambda claim: claim.retry("broken"),
        "last lapse": lambda claim: clock.advance(LEASE_S),
    }
    for name, die in deaths.items():
        queue = store.queue(name)
        first = start_first(queue, max_attempts=1, skip_if_dead=skip_if_dead)
        die(first)
        queue.enqueue("other", order_key="other")
        assert set(run(queue)) == ({"second", "third", "other"} if skip_if_dead else {"other"}), name
        assert queue.stats().halted_keys == store.queues()[name].halted_keys == (0 if skip_if_dead else 1)
        assert [job.skip_if_dead for job in queue.jobs(state="dead")] == [skip_if_dead]


def test_requeueing_or_deleting_the_dead_job_ends_the_halt(store):
    remedies = {
        "requeue": (lambda queue, job_id: queue.requeue(job_id), ["first", "second", "third"]),
        "purge": (lambda queue, job_id: queue.purge("dead"), ["second", "third"]),
    }
    for name, (remedy, expected) in remedies.items():
        queue = store.queue(name)
        first = start_first(queue)
        assert first.fail("broken")
        assert run(queue) == []
        assert remedy(queue, first.id)
        assert (queue.stats().halted_keys, run(queue)) == (0, expected)


def test_a_key_with_only_a_dead_job_halts_the_jobs_that_come_later(queue):
    queue.enqueue("first", order_key="k")
    assert queue.claim().fail("broken")
    queue.enqueue("second", order_key="k", skip_if_dead=True)
    assert (run(queue), queue.stats().halted_keys) == ([], 1)


def test_a_skipped_job_that_is_requeued_waits_for_the_running_one(queue):
    first = start_first(queue, skip_if_dead=True)
    assert first.fail("broken")
    second = queue.claim()
    assert queue.requeue(first.id)
    assert claimed(queue) == []
    assert second.ack()
    assert run(queue) == ["first", "third"]


def test_a_job_that_expires_while_it_waits_halts_the_key_at_its_own_place(queue, clock):
    queue.enqueue("first", order_key="k", delay=10)
    queue.enqueue("skipped", order_key="k", expires=5, skip_if_dead=True)
    queue.enqueue("second", order_key="k")
    halting = queue.enqueue_many(["third", "fourth"], order_key="k", expires=5)
    queue.enqueue("last", order_key="k")
    clock.advance(10)
    assert run(queue) == ["first", "second"]
    assert (queue.stats().dead, queue.stats().halted_keys) == (3, 1)
    assert queue.requeue(halting[1])
    assert run(queue) == []
    assert queue.requeue(halting[0])
    assert run(queue) == ["third", "fourth", "last"]


def test_retention_deletes_no_job_that_halts_a_key(store, clock):
    queue = store.queue("kept", dead_letter_retention_s=1, done_retention_s=1)
    queue.enqueue("done", order_key="k")
    queue.enqueue("skipped", order_key="k", skip_if_dead=True)
    queue.enqueue_many(["halting", "waiting"], order_key="k")
    assert queue.claim().ack()
    assert queue.claim().fail("broken")
    assert queue.claim().fail("broken")
    clock.advance(86400 * 365)
    store.maintain()
    assert (payloads(queue), run(queue)) == (["halting", "waiting"], [])


def test_cancelling_a_job_that_has_not_started_lets_the_next_one_run(queue):
    first = queue.enqueue("first", order_key="k", delay=60)
    _, third, _ = queue.enqueue_many(["second", "third", "fourth"], order_key="k")
    assert queue.cancel(third)
    assert run(queue) == []
    assert queue.cancel(first)
    assert run(queue) == ["second", "fourth"]


@pytest.mark.parametrize("until", ["its holder calls", "its deadline"])
def test_a_job_that_is_cancelled_while_it_runs_holds_its_key(store, queue, clock, until):
    first = start_first(queue)
    assert queue.cancel(first.id)
    clock.advance(seconds(LEASE_S) - TICK)
    store.maintain()
    assert claimed(queue) == []
    if until == "its deadline":
        clock.advance(TICK)
    else:
        assert not first.heartbeat()
    assert run(queue) == ["second", "third"]


def test_a_unique_key_drops_a_duplicate_of_a_waiting_job(queue):
    first = start_first(queue)
    assert len({queue.enqueue(payload, order_key="k", unique_key="u") for payload in ["fourth", "twin"]}) == 1
    assert first.ack()
    assert run(queue) == ["second", "third", "fourth"]


def test_a_throttle_and_a_pause_apply_too(queue, clock):
    queue.throttle(1, per=10)
    assert start_first(queue).ack()
    assert run(queue) == []
    clock.advance(10)
    queue.pause()
    assert run(queue) == []
    queue.resume()
    assert run(queue) == ["second"]


def test_an_enqueue_or_an_ack_that_is_rolled_back_changes_nothing(queue, connect):
    connection = connect()
    queue.enqueue("never", order_key="k", tx=connection)
    connection.rollback()
    for payload in ["first", "second"]:
        queue.enqueue(payload, order_key="k", tx=connection)
    connection.commit()
    (first,) = queue.claim_batch(10)
    assert first.ack(tx=connection)
    connection.rollback()
    assert claimed(queue) == []
    assert first.ack(tx=connection)
    connection.commit()
    assert (first.payload, claimed(queue)) == ("first", ["second"])


@on_postgres
def test_a_job_that_commits_late_waits_for_the_one_that_has_started(queue, connect):
    connection = connect()
    late = queue.enqueue("late", order_key="k", tx=connection)
    first = start_first(queue)
    connection.commit()
    assert late < first.id
    assert claimed(queue) == []
    assert first.retry("again", delay=0)
    assert run(queue) == ["first", "late", "second", "third"]


@on_postgres
def test_an_open_transaction_stalls_no_one(store, queue, connect):
    first, one, another = start_first(queue), connect(), connect()
    queue.enqueue("open", order_key="k", tx=one)

    def go_on():
        queue.enqueue("also open", order_key="k", tx=another)
        queue.enqueue("fourth", order_key="k")
        store.maintain()
        return first.ack(), run(queue)

    assert in_background(go_on).result() == (True, ["second", "third", "fourth"])
    one.commit()
    another.commit()
    assert run(queue) == ["open", "also open"]


@on_postgres
def test_a_cancel_that_is_rolled_back_strands_no_job(queue, connect):
    first, connection = start_first(queue), connect()
    assert queue.cancel(first.id + 1, tx=connection)
    assert first.ack()
    assert in_background(claimed, queue).result() == []
    connection.rollback()
    assert run(queue) == ["second", "third"]


def test_a_waiter_in_another_store_wakes_when_its_turn_comes(open_store):
    first = start_first(open_store().queue("emails"))
    waiter = start_waiting(open_store().queue("emails").claim, timeout=None)
    assert first.ack()
    assert waiter.result().payload == "second"
