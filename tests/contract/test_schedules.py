"""Registering schedules and firing them. The boundaries themselves are tested in the domain."""

import math
import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from alkstore import CodecError, InvalidArgument, InvalidName, ReservedName, Schedule
from tests.support.jobs import TICK, payloads, seconds
from tests.support.waiting import in_background, start_waiting, wait_until

pytestmark = pytest.mark.contract(version="1.0.0", adr=11)


def fired(queue, since):
    return [(job.scheduled_for - since).total_seconds() for job in queue.jobs(limit=1000)]


def test_a_schedule_has_its_fields_and_defaults_and_is_frozen(store, queue, clock):
    plain = store.schedule("b", "@every 90s", "emails")
    assert isinstance(plain, Schedule)
    assert (plain.name, plain.spec, plain.queue, plain.payload) == ("b", "@every 90s", "emails", None)
    assert (plain.tz, plain.catch_up, plain.expires, plain.paused) == ("UTC", 64, None, False)
    assert plain.next_fire_at == clock.now() + seconds(90)
    with pytest.raises(AttributeError):
        plain.paused = True

    options = {"tz": "Asia/Kathmandu", "catch_up": 2, "priority": 7, "max_attempts": 9}
    full = store.schedule("a", "0 9 * * *", queue, {"n": 1}, expires=seconds(1.5), **options)
    assert {name: getattr(full, name) for name in options} == options
    assert (full.queue, full.payload, full.expires) == ("emails", {"n": 1}, 1.5)
    assert (full.next_fire_at, full.next_fire_at.utcoffset()) == (datetime(2040, 1, 2, 3, 15, tzinfo=UTC), seconds(0))
    assert store.schedules() == [full, plain]


def test_a_boundary_fires_once_from_its_instant_on(store, queue, clock):
    assert store.tick() == 0
    boundary = store.schedule("digest", "@every 1m", queue, "x").next_fire_at
    clock.advance(seconds(60) - TICK)
    assert store.tick() == 0
    clock.advance(TICK)
    assert (store.tick(), store.tick()) == (1, 0)
    job = queue.claim().job
    assert (job.payload, job.run_at, job.scheduled_for) == ("x", boundary, boundary)
    assert store.schedules()[0].next_fire_at == boundary + seconds(60)


def test_late_ticks_cause_no_drift(store, queue, clock):
    start = clock.now()
    store.schedule("digest", "@every 10s", queue)
    for _ in range(4):
        clock.advance(13.7)
        store.tick()
    assert fired(queue, start) == [10, 20, 30, 40, 50]
    assert all(job.run_at == job.scheduled_for for job in queue.jobs())


@pytest.mark.parametrize(("options", "kept"), [({}, 64), ({"catch_up": 1}, 1)])
def test_after_an_outage_only_the_latest_boundaries_fire_and_the_phase_is_kept(store, queue, clock, options, kept):
    start = clock.now()
    store.schedule("digest", "@every 10s", queue, **options)
    clock.advance(10_005)
    assert (store.tick(), store.tick()) == (kept, 0)
    assert fired(queue, start) == list(range(10, 10_001, 10))[-kept:]
    assert store.schedules()[0].next_fire_at == start + seconds(10_010)


def test_cron_follows_its_zone_across_a_clock_change(store, queue, clock):
    clock.advance(datetime(2040, 3, 24, tzinfo=UTC) - clock.now())
    start = clock.now()
    store.schedule("nightly", "30 2 * * *", queue, tz="Europe/Berlin")
    clock.advance(3 * 86400)
    assert store.tick() == 3
    assert [elapsed / 3600 for elapsed in fired(queue, start)] == [1.5, 24 + 1, 48 + 0.5]


def test_one_tick_fires_every_schedule_that_is_due(store, queue, clock):
    for number in range(130):
        store.schedule(f"digest {number}", "@every 1m", queue, number)
    store.schedule("distant", "@every 1d", queue)
    clock.advance(60)
    assert store.tick() == 130
    assert sorted(payloads(queue, limit=1000)) == list(range(130))


def test_jobs_carry_the_stamps_of_the_handle_or_the_defaults_whoever_ticks(open_store, store, clock):
    handle = store.queue("by handle", type=Decimal, max_attempts=7, visibility_timeout_s=11)
    store.schedule("a", "@every 1m", handle, Decimal("1.10"))
    store.schedule("b", "@every 1m", "by name")
    store.schedule("c", "@every 1m", store.queue("own", max_attempts=7), priority=4, expires=30, max_attempts=2)
    clock.advance(60)
    assert open_store(clock=clock).tick() == 3

    jobs = [queue.claim().job for queue in [handle, store.queue("by name"), store.queue("own")]]
    assert [(job.max_attempts, job.priority) for job in jobs] == [(7, 0), (3, 0), (2, 4)]
    assert [job.claim_expires_at - clock.now() for job in jobs] == [seconds(11), seconds(300), seconds(300)]
    assert [job.expires_at for job in jobs] == [None, None, clock.now() + seconds(30)]
    assert jobs[0].payload == Decimal("1.10")


def test_scheduled_for_survives_retries_and_requeues(store, queue, clock):
    boundary = store.schedule("digest", "@every 1m", queue).next_fire_at
    clock.advance(70)
    store.tick()
    assert queue.claim().retry("again", delay=0)
    claim = queue.claim()
    assert claim.fail("broken")
    assert queue.requeue(claim.id)
    job = queue.get_job(claim.id)
    assert (job.scheduled_for, job.run_at) == (boundary, clock.now())


def test_registering_again_keeps_the_next_fire_and_the_pause_and_updates_the_rest(store, clock):
    first = store.schedule("digest", "@every 1m", "old", "old", priority=1, expires=5)
    clock.advance(70)
    assert store.schedule("digest", "@every 1m", "emails", "new").next_fire_at == first.next_fire_at
    assert store.tick() == 1
    [job] = store.queue("emails").jobs()
    assert (job.payload, job.priority, job.expires_at) == ("new", 0, None)
    store.pause_schedule("digest")
    again = store.schedule("digest", "@every 1m", "emails")
    assert again.paused is True
    assert store.schedules() == [again]


def test_a_changed_spec_or_zone_starts_afresh(store, clock):
    store.schedule("digest", "@every 1m", "emails")
    for tz in ["UTC", "Europe/Berlin"]:
        store.pause_schedule("digest")
        clock.advance(500)
        changed = store.schedule("digest", "@every 2m", "emails", tz=tz)
        assert (changed.next_fire_at, changed.paused) == (clock.now() + seconds(120), False)
    assert store.tick() == 0


def test_resuming_skips_what_passed_while_paused_and_keeps_the_phase(store, queue, clock):
    start = clock.now()
    store.schedule("digest", "@every 10s", queue)
    assert store.pause_schedule("digest") is store.pause_schedule("digest") is True
    clock.advance(35)
    assert (store.tick(), store.schedules()[0].paused) == (0, True)
    assert store.resume_schedule("digest") is True
    assert (store.tick(), store.schedules()[0].paused) == (0, False)
    clock.advance(15)
    assert store.resume_schedule("digest") is True  # It is not paused, so this skips nothing.
    store.tick()
    assert fired(queue, start) == [40, 50]


def test_unscheduling_stops_the_firing_and_keeps_the_jobs(store, queue, clock):
    store.schedule("digest", "@every 1m", queue, "x")
    clock.advance(60)
    store.tick()
    assert store.unschedule("digest") is True
    clock.advance(60)
    assert (store.tick(), store.schedules(), payloads(queue)) == (0, [], ["x"])
    for call in [store.unschedule, store.pause_schedule, store.resume_schedule]:
        assert call("digest") is False


def test_rival_schedulers_fire_each_boundary_once(open_store, store, queue, clock):
    start = clock.now()
    store.schedule("digest", "@every 1s", queue)
    rivals = [store, open_store(clock=clock)] * 2
    for _ in range(5):
        clock.advance(2)
        assert sum(tick.result() for tick in [in_background(rival.tick) for rival in rivals]) == 2
    assert fired(queue, start) == list(range(1, 11))


def test_a_fired_job_wakes_a_waiter(open_store, store, queue, clock):
    store.schedule("digest", "@every 1h", queue, "x")
    waiter = start_waiting(queue.claim, timeout=None)
    clock.advance(3600)
    open_store(clock=clock).tick()
    assert waiter.result().payload == "x"


def test_run_schedules_fires_what_is_registered_later_until_stopped(store, queue, clock):
    stop = threading.Event()
    running = start_waiting(store.run_schedules, stop=stop)
    store.schedule("digest", "@every 1s", queue, "x")
    clock.advance(1)
    assert wait_until(lambda: payloads(queue)) == ["x"]
    stop.set()
    running.result()


def test_bad_arguments_are_refused_by_name_and_change_nothing(store):
    good = {"name": "digest", "spec": "@daily", "queue": "emails"}
    before = store.schedule(**good)
    refused = [("tz", tz) for tz in ["Mars/Olympus", "", "Europe", "/UTC", "a\0", 5]]
    refused += [("catch_up", count) for count in [0, -1, 65, 1.5, "1"]]
    refused += [("priority", 2**31), ("expires", math.nan), ("max_attempts", 0), ("queue", 7)]
    for option, value in refused:
        with pytest.raises(InvalidArgument, match=f"{option}|zone"):
            store.schedule(**good | {option: value})
    for spec in ["61 * * * *", "0 0 30 2 *", "@every 0s", "@sometimes", None]:
        with pytest.raises(InvalidArgument) as refusal:
            store.schedule(**good | {"spec": spec})
        assert str(spec) in str(refusal.value)
    for name in ["", "x" * 256, "a\0", "__alkstore_x"]:
        for call in [
            lambda name: store.schedule(name, "@daily", "emails"),
            lambda name: store.schedule("digest", "@daily", name),
            *[store.unschedule, store.pause_schedule, store.resume_schedule],
        ]:
            with pytest.raises(ReservedName if name == "__alkstore_x" else InvalidName):
                call(name)
    with pytest.raises(CodecError):
        store.schedule(**good, payload=object())
    assert store.schedules() == [before]
