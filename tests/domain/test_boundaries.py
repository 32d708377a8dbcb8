"""Schedule boundaries: what `check_formulas` leaves out, and the ground that its oracle stands on."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alkstore.testing._cron_oracle import CHANGES, DAY, HOUR, MINUTE, SECOND, at
from alkstore.testing._formula_properties import fields, instants
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.formulas import due_boundaries, next_boundary
from tests.domain.effort import EXAMPLES

BERLIN = ZoneInfo("Europe/Berlin")


def following(spec, zone, after, count):
    return [after := next_boundary(spec, zone, after, 0) for _ in range(count)]


@pytest.mark.parametrize(("zone_name", "change"), CHANGES)
def test_the_clocks_do_change_there(zone_name, change):
    before, after = (datetime.fromtimestamp(at(change) // SECOND + lag, ZoneInfo(zone_name)) for lag in [-1, 0])
    assert before.utcoffset() != after.utcoffset()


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


@pytest.mark.parametrize("spec", ["@every 1s", "* * * * * *"])
def test_decades_of_missed_seconds_are_not_walked(spec):
    now = at("2070-06-01T00:00Z")
    assert due_boundaries(spec, BERLIN, 0, now, 64) == list(range(now - 63 * SECOND, now + 1, SECOND))


@pytest.mark.parametrize(("unit", "step"), [("s", SECOND), ("m", MINUTE), ("h", HOUR), ("d", DAY)])
def test_every_counts_in_its_unit_from_its_phase(unit, step):
    assert next_boundary(f" @every  2{unit} ", UTC, 10, 3) == 3 + 2 * step


@pytest.mark.parametrize("spec", ["@every 1s", "* * * * * *"])
@pytest.mark.parametrize(
    ("first", "now", "catch_up", "seconds"),
    [
        (0, SECOND - 1, 5, [0]),
        (SECOND, SECOND, 5, [1]),
        (SECOND, SECOND - 1, 5, []),
        (59 * SECOND, 61 * SECOND, 5, [59, 60, 61]),
        (0, 60 * SECOND, 1, [60]),
        (0, 99 * SECOND, 65, range(36, 100)),
    ],
)
def test_what_is_due_includes_both_ends_and_is_at_most_64(spec, first, now, catch_up, seconds):
    assert due_boundaries(spec, UTC, first, now, catch_up) == [second * SECOND for second in seconds]


def test_a_minute_that_has_begun_but_not_fired_does_not_use_up_the_catch_up():
    assert due_boundaries("30 * * * * *", UTC, 30 * SECOND, 10 * MINUTE, 2) == [510 * SECOND, 570 * SECOND]


def test_a_sparse_schedule_is_caught_up_from_far_back():
    assert due_boundaries("@daily", UTC, 0, 9 * DAY + 5, 2) == [8 * DAY, 9 * DAY]


def test_a_spec_that_only_matches_skipped_minutes_can_never_fire():
    with pytest.raises(InvalidArgument, match="can never fire in Europe/Berlin"):
        next_boundary("*/30 2 * 3 0L", BERLIN, at("2024-01-01T00:00Z"), 0)


def test_a_spec_whose_minutes_are_skipped_for_years_fires_once_they_are_not():
    # New York's clocks went forward on the first Sunday of April until 2006.
    found = next_boundary("*/30 2 * 4 0#1", ZoneInfo("America/New_York"), at("1988-01-01T00:00Z"), 0)
    assert found == at("2007-04-01T06:00Z")


def test_catching_up_crosses_a_skipped_hour_after_decades_of_firing():
    first, now = at("1981-03-29T00:00Z"), at("2100-01-01T00:00Z")
    due = due_boundaries("*/60 2 29 3 *", BERLIN, first, now, 64)
    assert (len(due), due[-1]) == (64, at("2098-03-29T01:00Z"))


@settings(max_examples=EXAMPLES, deadline=None)
@given(fields, st.sampled_from([name for name, _ in CHANGES]), instants, instants)
def test_cron_boundaries_strictly_increase_and_ignore_the_phase(fields, zone_name, after, phase):
    spec, zone = fields.spec, ZoneInfo(zone_name)
    boundaries = following(spec, zone, after, 5)
    assert all(earlier < later for earlier, later in pairwise([after, *boundaries]))
    assert next_boundary(spec, zone, after, phase) == boundaries[0]


@pytest.mark.parametrize("spec", ["", "* * * *", "* * * * * * *", "@sometimes"])
def test_the_wrong_number_of_fields_is_answered_with_the_right_forms(spec):
    with pytest.raises(InvalidArgument, match="five cron fields, six with seconds first"):
        next_boundary(spec, UTC, 0, 0)
