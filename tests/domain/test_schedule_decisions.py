from datetime import UTC, datetime

import pytest
from attrs import evolve

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument, InvalidName
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.schedules import Schedule, ScheduleRow, TickResult, define, fire, pause, register, resume
from alkstore_domain.units import SECOND, When
from alkstore_domain.values.codec import Codec

JOB = NewJob("q", priority=4, payload="[1]")
DEFINED = ScheduleRow("s", "@every 10s", "UTC", 2, JOB)
STORED = evolve(DEFINED, next_fire_at=13 * SECOND)
PAUSED = evolve(STORED, paused=True)


def defined(name="s", spec="@every 10s", catch_up=2):
    return unwrap(define(name, spec, "UTC", UTC, catch_up, JOB))


def test_a_new_definition_is_neither_placed_nor_paused():
    assert defined() == evolve(DEFINED, next_fire_at=0, paused=False)
    assert [defined(catch_up=count).catch_up for count in [1, 64]] == [1, 64]


@pytest.mark.parametrize("spec", [None, "* * * * *\0", "*\N{NO-BREAK SPACE}* * * *"])
def test_a_spec_must_be_ascii_text(spec):
    with pytest.raises(InvalidArgument, match="must be ASCII text"):
        defined(spec=spec)


@pytest.mark.parametrize("wrong", [{"spec": "0 0 30 2 *"}, {"catch_up": 0}, {"catch_up": 65}, {"name": ""}])
def test_a_bad_definition_is_refused(wrong):
    with pytest.raises((InvalidArgument, InvalidName)):
        defined(**wrong)


@pytest.mark.parametrize("stored", [None, evolve(PAUSED, spec="@every 5s"), evolve(PAUSED, tz="Asia/Tokyo")])
def test_a_new_spec_or_zone_counts_from_now(stored):
    assert unwrap(register(DEFINED, stored, UTC, SECOND)) == evolve(DEFINED, next_fire_at=11 * SECOND)


def test_registering_again_keeps_the_next_fire_and_the_pause():
    assert unwrap(register(evolve(DEFINED, catch_up=9), PAUSED, UTC, 99 * SECOND)) == evolve(PAUSED, catch_up=9)


def test_a_paused_schedule_fires_nothing():
    assert pause(STORED) == PAUSED
    assert unwrap(fire(PAUSED, UTC, 99 * SECOND)) == TickResult([], PAUSED)


@pytest.mark.parametrize(("now", "next_fire"), [(-50, 13), (12, 13), (13, 23), (40, 43)])
def test_resuming_skips_only_what_passed_in_a_pause(now, next_fire):
    assert unwrap(resume(PAUSED, UTC, now * SECOND)) == evolve(STORED, next_fire_at=next_fire * SECOND)
    assert unwrap(resume(STORED, UTC, now * SECOND)) == STORED


@pytest.mark.parametrize(("now", "fired", "next_fire"), [(12, [], 13), (13, [13], 23), (45, [33, 43], 53)])
def test_a_tick_fires_the_latest_boundaries_and_advances(now, fired, next_fire):
    jobs = [JOB._replace(due=When(second * SECOND, False), scheduled_for=second * SECOND) for second in fired]
    assert unwrap(fire(STORED, UTC, now * SECOND)) == TickResult(jobs, evolve(STORED, next_fire_at=next_fire * SECOND))


def test_a_schedule_reads_its_row_in_the_users_units():
    schedule = Schedule(evolve(STORED, job=JOB._replace(expires_in=1_500_000)), Codec())
    assert (schedule.expires, schedule.next_fire_at) == (1.5, datetime.fromtimestamp(13, UTC))
    assert (schedule.payload, schedule.priority, schedule.max_attempts, schedule.catch_up) == ([1], 4, 3, 2)
    assert repr(schedule) == "Schedule(name='s', spec='@every 10s', tz='UTC', queue='q')"
    assert Schedule(STORED, None).expires is None


def test_schedules_are_equal_whichever_codec_read_them():
    assert Schedule(STORED, object()) == Schedule(STORED, object()) != Schedule(PAUSED, object())
