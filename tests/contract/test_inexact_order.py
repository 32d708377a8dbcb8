"""With `exact_order=False`, a job may lose its turn under an old snapshot. It is not stranded, and limits hold."""

from collections import Counter

import pytest

from tests.support.jobs import run, seconds
from tests.support.old_snapshots import hold_snapshot, notice_snapshot
from tests.support.waiting import in_background

pytestmark = pytest.mark.contract(version="1.1.0", adr=38)


@pytest.fixture
def loose(open_store, database, clock):
    store = open_store(clock=clock, exact_order=False)
    hold_snapshot(database)
    notice_snapshot(store, clock)
    return store.queue("q")


@pytest.fixture
def other(store):
    """The same queue in another store, whose writes `loose` cannot know of."""
    return store.queue("q", visibility_timeout_s=60)


# Each of these prepares the job "late", and yields. It then makes the job claimable, ahead of those enqueued meanwhile.


def past_run_at(other, clock):
    yield
    other.enqueue("late", run_at=clock.now() - seconds(30))


def other_priority(other, clock):
    yield
    other.enqueue("late", priority=5)


def release(other, clock):
    other.enqueue("late", priority=5)
    claim = other.claim()
    yield
    assert claim.release()


def retry(other, clock):
    other.enqueue("late", priority=5)
    claim = other.claim()
    yield
    assert claim.retry("again", delay=0)


def requeue(other, clock):
    job_id = other.enqueue("late", priority=5)
    assert other.claim().fail("broken")
    yield
    assert other.requeue(job_id)


def lapse(other, clock):
    other.enqueue("late")
    claim = other.claim()
    yield
    assert claim.heartbeat(0.001)
    clock.advance(0.001)


def end_of_delay(other, clock):
    other.enqueue("late", priority=5, delay=0.15)
    yield
    clock.advance(0.05)


def concurrency_key(other, clock):
    yield
    other.enqueue("late", priority=5, concurrency_key="k")


def fair_key(other, clock):
    yield
    other.enqueue("late", priority=5, fair_key="k")


WAYS = [past_run_at, other_priority, release, retry, requeue, lapse, end_of_delay, concurrency_key, fair_key]


def check_is_claimed(steps, loose, clock, backlog):
    next(steps)
    clock.advance(0.1)
    loose.enqueue_many(["usual"] * (2 + backlog))
    assert run(loose, 2) == ["usual"] * 2
    next(steps, None)
    ran = run(loose, 2)
    if backlog:
        clock.advance(1)
        ran += run(loose, 1)
    assert ran.count("late") == 1


@pytest.mark.parametrize("backlog", [0, 20])
@pytest.mark.parametrize("way", WAYS)
def test_a_job_that_loses_its_turn_is_claimed_after_a_second_or_when_no_other_is_ready(
    loose, other, clock, way, backlog
):
    check_is_claimed(way(other, clock), loose, clock, backlog)


@pytest.mark.parametrize("backlog", [0, 20])
@pytest.mark.parametrize("engine", ["postgres"])
def test_so_is_a_job_that_commits_late_or_is_rescued_by_another_store(loose, store, other, connect, clock, backlog):
    def late_commit():
        other.enqueue("late", tx=(connection := connect()))
        yield
        connection.commit()

    def rescue():
        yield from lapse(other, clock)
        assert store.maintain() == 1

    for way in (late_commit, rescue):
        check_is_claimed(way(), loose, clock, backlog)
        run(loose)


@pytest.mark.parametrize("batch", [1, 7, 100])
@pytest.mark.parametrize("priorities", [3, 20])
def test_jobs_that_are_already_there_keep_their_order(loose, priorities, batch):
    jobs = [[number % priorities, number] for number in range(40)]
    for job in jobs:
        loose.enqueue(job, priority=-job[0])
    ran = []
    while claims := loose.claim_batch(batch):
        assert len(claims) == min(batch, len(jobs) - len(ran))
        ran += [claim.payload for claim in claims]
    assert ran == sorted(jobs)


def test_expiry_limits_and_pauses_hold_between_scans(loose, other):
    loose.enqueue("first")
    assert run(loose, 1) == ["first"]
    other.enqueue("expired", expires=-30)
    other.enqueue_many(["keyed"] * 2, concurrency_key="k")
    other.enqueue_many(["plain"] * 3)
    assert loose.claim().payload != "expired"
    other.pause()
    assert loose.claim() is None
    other.resume()
    while loose.claim():
        pass
    assert Counter(job.payload for job in loose.jobs(state="processing")) == {"plain": 3, "keyed": 1}


def test_an_order_key_does_not_wait_for_a_scan_between_its_jobs(loose):
    loose.enqueue_many(range(5), order_key="k")
    loose.enqueue_many(["plain"] * 5)
    assert run(loose, 5) == list(range(5))


def test_threads_that_share_a_store_claim_each_job_once(loose, other, clock):
    loose.enqueue_many(range(60))
    threads = [in_background(run, loose) for _ in range(4)]
    for number in range(60, 80):
        other.enqueue(number, delay=-number, priority=number % 3)
        clock.advance(0.3)
    ran = [payload for thread in threads for payload in thread.result()]
    assert sorted(ran + run(loose)) == list(range(80))


def test_by_default_the_order_is_exact_under_an_old_snapshot(store, other, database, clock):
    hold_snapshot(database)
    notice_snapshot(store, clock)
    other.enqueue_many(["usual"] * 3)
    assert run(other, 1) == ["usual"]
    other.enqueue("late", delay=-30)
    assert run(other, 1) == ["late"]
