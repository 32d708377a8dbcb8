"""Schedule boundaries, against an oracle that walks real minutes and shares no code with them."""

import functools
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alkstore_domain.errors import InvalidArgument
from alkstore_domain.formulas import due_boundaries, next_boundary

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
BERLIN = ZoneInfo("Europe/Berlin")

CHANGES = [
    ("Europe/Berlin", "2024-03-31T01:00Z"),
    ("Europe/Berlin", "2024-10-27T01:00Z"),
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "2024-11-03T06:00Z"),
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),  # By half an hour.
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),  # At midnight.
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),
    ("Pacific/Apia", "2011-09-24T14:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # A whole day is skipped.
]
around_each_change = pytest.mark.parametrize(("zone_name", "change"), CHANGES)
quickly = settings(max_examples=15, deadline=None)

# Each field's text, with the values that it stands for.
SECONDS = {"": [0], "0": [0], "30": [30], "*/20": [0, 20, 40], "1,59": [1, 59]}
MINUTES = {"*": range(60), "*/20": [0, 20, 40], "0": [0], "30": [30], "15,45": [15, 45], "0-59/29": [0, 29, 58]}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "1-3": [1, 2, 3], "0,23": [0, 23], "0-23": range(24)}
HOURS |= {str(hour): [hour] for hour in [0, 1, 2, 3, 12, 23]}
WEEKDAYS = {"*": range(1, 8), "sun": [7], "fri,sat": [5, 6]}
fields = st.tuples(*(st.sampled_from(list(field)) for field in [SECONDS, MINUTES, HOURS, WEEKDAYS]))

instants = st.integers(0, 4_000_000_000 * SECOND)
intervals = st.tuples(st.integers(1, 1000), st.sampled_from(list(UNITS)))
catch_ups = st.integers(1, 64)


def at(text):
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(microseconds=1)


def spec_of(second, minute, hour, weekday):
    return f"{second} {minute} {hour} * * {weekday}".strip()


def following(spec, zone, after, count):
    return [after := next_boundary(spec, zone, after, 0) for _ in range(count)]


@functools.cache
def real_minutes(zone_name, change):
    """Each real minute near the change: its instant, its wall time, and the wall times first reached by it."""
    zone, minute, walk, reached = ZoneInfo(zone_name), timedelta(minutes=1), [], None
    for instant in range(at(change) - 30 * HOUR, at(change) + 30 * HOUR, MINUTE):
        wall = datetime.fromtimestamp(instant // SECOND, zone).replace(tzinfo=None)
        reached = reached or wall - minute
        walk.append((instant, [wall], [reached + minute * (n + 1) for n in range((wall - reached) // minute)]))
        reached = max(reached, wall)
    return walk


def oracle(zone_name, change, second, minute, hour, weekday):
    fixed_time = not minute.startswith("*") and not hour.startswith("*")
    return [
        instant + offset * SECOND
        for instant, shown, first_reached in real_minutes(zone_name, change)
        if any(
            wall.minute in MINUTES[minute] and wall.hour in HOURS[hour] and wall.isoweekday() in WEEKDAYS[weekday]
            for wall in (first_reached if fixed_time else shown)
        )
        for offset in SECONDS[second]
    ]


@around_each_change
def test_the_clocks_do_change_there(zone_name, change):
    before, after = (datetime.fromtimestamp(at(change) // SECOND + lag, ZoneInfo(zone_name)) for lag in [-1, 0])
    assert before.utcoffset() != after.utcoffset()


@around_each_change
@quickly
@given(fields, st.lists(st.integers(-2 * HOUR, 2 * HOUR), max_size=4))
def test_the_next_boundary_agrees_with_the_oracle_from_any_instant(zone_name, change, fields, lags):
    expected, zone = oracle(zone_name, change, *fields), ZoneInfo(zone_name)
    middle = bisect_right(expected, at(change))
    starts = [boundary - lag for boundary in expected[max(0, middle - 3) : middle + 3] for lag in [0, 1]]
    starts += [at(change) + lag for lag in [*lags, -29 * HOUR, -1, 0, 10 * SECOND, 10 * MINUTE, 45 * MINUTE]]
    for after in starts:
        found = next_boundary(spec_of(*fields), zone, after, 0)
        if (index := bisect_right(expected, after)) < len(expected):
            assert found == expected[index], after
        else:
            assert found >= at(change) + 30 * HOUR, after


@around_each_change
@quickly
@given(fields, st.integers(-30, 120).map(MINUTE.__mul__) | st.integers(-HOUR, 29 * HOUR), catch_ups)
def test_the_due_boundaries_are_the_oracles_latest(zone_name, change, fields, lag, catch_up):
    expected, now = oracle(zone_name, change, *fields), at(change) + lag
    first = expected[0] if expected else now + 1
    due = [boundary for boundary in expected if boundary <= now]
    assert due_boundaries(spec_of(*fields), ZoneInfo(zone_name), first, now, catch_up) == due[-catch_up:]


@settings(deadline=None)
@given(fields, st.sampled_from([name for name, _ in CHANGES]), instants, instants)
def test_cron_boundaries_strictly_increase_and_ignore_the_phase(fields, zone_name, after, phase):
    spec, zone = spec_of(*fields), ZoneInfo(zone_name)
    boundaries = following(spec, zone, after, 5)
    assert all(earlier < later for earlier, later in pairwise([after, *boundaries]))
    assert next_boundary(spec, zone, after, phase) == boundaries[0]


@pytest.mark.parametrize(
    ("spec", "after", "expected"),
    [
        ("30 2 * * *", "2024-03-30T12:00Z", ["2024-03-31T01:00Z", "2024-04-01T00:30Z"]),
        ("15 30 2 * * *", "2024-03-30T12:00Z", ["2024-03-31T01:00:15Z", "2024-04-01T00:30:15Z"]),
        ("30 2 * * *", "2024-10-26T12:00Z", ["2024-10-27T00:30Z", "2024-10-28T01:30Z"]),
        ("30 2 * * *", "2024-10-27T01:10Z", ["2024-10-28T01:30Z"]),
        ("30 * * * *", "2024-10-27T00:00Z", ["2024-10-27T00:30Z", "2024-10-27T01:30Z", "2024-10-27T02:30Z"]),
    ],
)
def test_a_fixed_time_fires_once_across_a_change_and_any_other_follows_real_time(spec, after, expected):
    assert following(spec, BERLIN, at(after), len(expected)) == list(map(at, expected))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("@hourly", ["2024-01-10T13:00", "2024-01-10T14:00"]),
        ("@daily", ["2024-01-11T00:00", "2024-01-12T00:00"]),
        ("@weekly", ["2024-01-14T00:00", "2024-01-21T00:00"]),
        ("@monthly", ["2024-02-01T00:00", "2024-03-01T00:00"]),
        ("@yearly", ["2025-01-01T00:00", "2026-01-01T00:00"]),
        ("0 9 * FEB mon-tue", ["2024-02-05T09:00", "2024-02-06T09:00"]),
        ("0 0 * * 7", ["2024-01-14T00:00", "2024-01-21T00:00"]),
        ("0 0 29 2 *", ["2024-02-29T00:00", "2028-02-29T00:00"]),
        ("0 0 13 * fri", ["2024-01-12T00:00", "2024-01-13T00:00"]),  # Either day field will do,
        ("0 0 */2 * fri", ["2024-01-19T00:00", "2024-02-09T00:00"]),  # unless one starts with a star.
    ],
)
def test_names_macros_and_debians_day_rule(spec, expected):
    assert following(spec, BERLIN, at("2024-01-10T12:00+01:00"), 2) == [at(f"{wall}+01:00") for wall in expected]


@given(intervals, instants, instants)
def test_every_is_the_next_point_of_its_grid_in_any_zone(interval, after, phase):
    count, unit = interval
    step = count * UNITS[unit]
    found = next_boundary(f"@every {count}{unit}", BERLIN, after, phase)
    assert after < found <= after + step
    assert (found - phase) % step == 0
    assert next_boundary(f"@every {count}{unit}", UTC, found, phase) == found + step


@given(intervals, instants, st.integers(-1, 1000), st.floats(0, 0.999), catch_ups)
def test_every_keeps_the_latest_boundaries_without_drift(interval, first, periods, fraction, catch_up):
    count, unit = interval
    step = count * UNITS[unit]
    now = first + periods * step + int(fraction * step)
    expected = list(range(first, now + 1, step)[-catch_up:])
    assert due_boundaries(f"@every {count}{unit}", BERLIN, first, now, catch_up) == expected


@pytest.mark.parametrize("spec", ["@every 1s", "* * * * * *"])
def test_decades_of_missed_seconds_are_not_walked(spec):
    now = at("2070-06-01T00:00Z")
    assert due_boundaries(spec, BERLIN, 0, now, 64) == list(range(now - 63 * SECOND, now + 1, SECOND))


@pytest.mark.parametrize(
    "spec",
    [
        *["", " ", "* * * *", "* * * * * * *", "60 * * * *", "* 24 * * *", "60 * * * * *", "*/0 * * * *"],
        *["* * 0 * *", "* * * 13 *", "* * * * 8", "* * * * someday", "0 0 30 2 *", "0 0 31 4,6 *", "² * * * *"],
        *["@reboot", "@every", "@every 5", "@every 0s", "@every -1s", "@every 1.5h", "@every 1w", "@every 40000d"],
        pytest.param(f"@every {'9' * 5000}s", id="a huge interval"),
    ],
)
def test_a_spec_that_is_malformed_or_never_fires_is_refused(spec):
    with pytest.raises(InvalidArgument):
        next_boundary(spec, UTC, at("2024-01-01T00:00Z"), 0)
