"""Locks: expiry, fences, waiting and background renewal."""

import math
import time

import pytest

from alkstore import InvalidArgument, InvalidName, LockLost, ReservedName, Timeout
from tests.support.jobs import TICK, seconds
from tests.support.waiting import in_background, start_waiting, wait_until

pytestmark = pytest.mark.contract(version="1.0.0", adr=10)


def pass_through(store, name="report", **options):
    with store.lock(name, **options) as lock:
        return lock.fence


def steal(store, clock):
    """Tried until it succeeds, because a renewal may land between the two steps."""
    return wait_until(lambda: clock.advance(3600) or store.try_lock("report", 60))


def test_a_lock_has_one_holder_and_is_not_reentrant(open_store, store, clock):
    other = open_store(clock=clock)
    lock = store.try_lock("report", 60)
    assert store.try_lock("report", 60) is other.try_lock("report", 60) is None
    assert lock.release() is True
    assert (lock.release(), lock.renew(60)) == (False, False)
    assert other.try_lock("report", 60).fence > lock.fence


def test_each_name_is_its_own_lock(store):
    names = ["a", "A", "a ", "🐘" * 255, "a'b\"c;--", "%s %(a)s ? $1 \\"]
    assert all(store.try_lock(name, 60) for name in names)
    assert not any(store.try_lock(name, 60) for name in names)


def test_another_may_take_a_lock_from_its_expiry_on_and_the_old_handle_changes_nothing(store, clock):
    old = store.try_lock("report", seconds(60))
    clock.advance(seconds(60) - TICK)
    assert store.try_lock("report", 60) is None
    clock.advance(TICK)
    new = store.try_lock("report", 10)
    assert new.fence > old.fence
    assert (old.renew(3600), old.release()) == (False, False)
    assert store.try_lock("report", 60) is None
    clock.advance(10)
    assert store.try_lock("report", 60).fence > new.fence


def test_an_expired_lock_is_held_until_another_takes_it(store, clock):
    lock = store.try_lock("report", 1)
    clock.advance(60)
    store.maintain()
    assert lock.renew(1) is True
    assert store.try_lock("report", 1) is None
    clock.advance(60)
    assert lock.release() is True


@pytest.mark.parametrize("ttl", [5, 500])
def test_a_renewal_counts_from_now_and_keeps_the_fence(store, clock, ttl):
    lock = store.try_lock("report", 60)
    fence = lock.fence
    clock.advance(10)
    assert lock.renew(ttl)
    clock.advance(seconds(ttl) - TICK)
    assert store.try_lock("report", 60) is None
    clock.advance(TICK)
    assert store.try_lock("report", 60).fence > lock.fence == fence


def test_fences_grow_through_releases_maintenance_and_reopening(open_store, clock):
    fences = []
    for _ in range(3):
        store = open_store(clock=clock)
        fences += [pass_through(store), pass_through(store)]
        clock.advance(400 * 86400)
        store.maintain()
        store.close()
    assert fences == sorted(set(fences))
    assert {type(fence) for fence in fences} == {int}


def test_a_block_takes_the_lock_on_entry_and_releases_it_however_it_ends(store):
    not_entered = store.lock("report")
    assert store.try_lock("report", 60).release()
    with not_entered as lock:
        assert (store.try_lock("report", 60), lock.lost) == (None, False)
    assert not lock.lost
    with pytest.raises(ZeroDivisionError), store.lock("report", timeout=0):
        _ = 1 / 0
    assert store.try_lock("report", 60) is not None


def test_a_block_holds_for_thirty_seconds_and_may_release_early(store, clock):
    with store.lock("report") as lock:
        clock.advance(seconds(30) - TICK)
        assert store.try_lock("report", 60) is None
        assert lock.release()
        assert store.try_lock("report", 60) is not None
    assert store.try_lock("report", 60) is None, "leaving the block released another's lock"


def test_waiting_for_a_held_lock_times_out_in_real_time(store):
    with store.lock("report"):
        for timeout in [0, 0.02]:
            with pytest.raises(Timeout, match="report"):
                pass_through(store, timeout=timeout)


def test_a_waiter_gets_the_lock_when_any_store_releases_it(open_store, store, clock):
    for holder in [store, open_store(clock=clock)]:
        held = holder.try_lock("report", 3600)
        waiter = start_waiting(pass_through, store)
        assert held.release()
        assert waiter.result() > held.fence


def test_a_waiter_gets_the_lock_when_it_expires(live_store):
    held = live_store.try_lock("report", 0.05)
    assert in_background(pass_through, live_store).result() > held.fence
    assert not held.release()


def test_contenders_never_overlap_and_their_fences_rise(store):
    trace = []

    def contend():
        for _ in range(4):
            with store.lock("report") as lock:
                trace.append(lock.fence)
                time.sleep(0.001)
                trace.append(lock.fence)

    for contender in [in_background(contend) for _ in range(3)]:
        contender.result()
    assert trace == sorted(trace)
    assert len(set(trace)) == 12


def test_a_block_renews_in_the_background(store, clock, database):
    def row():
        return database.execute(f"SELECT * FROM {database.table('locks')}")

    with store.lock("report", ttl=0.03) as lock:
        for _ in range(3):
            before = row()
            clock.advance(0.02)
            wait_until(lambda before=before: row() != before)
            assert store.try_lock("report", 60) is None
        assert not lock.lost


def test_a_block_whose_lock_was_taken_raises_at_the_end_and_leaves_the_new_holder_alone(store, clock):
    thieves = []
    with pytest.raises(LockLost, match="report"), store.lock("report"):
        thieves.append(steal(store, clock))
    assert thieves[0].release()
    with pytest.raises(LockLost), store.lock("report"):
        assert steal(store, clock).release()


def test_lost_tells_before_the_block_ends(store, clock):
    def hold():
        with store.lock("report", ttl=0.03) as lock:
            steal(store, clock)
            wait_until(lambda: lock.lost)

    with pytest.raises(LockLost):
        hold()


def test_a_block_that_outlives_its_ttl_unchallenged_has_lost_nothing(store, clock):
    with store.lock("report") as lock:
        clock.advance(3600)
    assert not lock.lost


def test_bad_arguments_are_refused(store):
    for name in ["", " ", "x" * 256, "a\0", None, "__alkstore_x"]:
        for call in [lambda name: store.try_lock(name, 60), lambda name: pass_through(store, name)]:
            with pytest.raises(ReservedName if name == "__alkstore_x" else InvalidName):
                call(name)
    held = store.try_lock("held", 60)
    for ttl in [0, -1, math.nan, math.inf, 101 * 365 * 86400, "5", None]:
        for call in [held.renew, lambda ttl: store.try_lock("report", ttl), lambda ttl: pass_through(store, ttl=ttl)]:
            with pytest.raises(InvalidArgument, match="ttl"):
                call(ttl)
    with pytest.raises(InvalidArgument, match="timeout"):
        pass_through(store, timeout=math.nan)
    assert held.release()
    assert store.try_lock("report", 60) is not None
