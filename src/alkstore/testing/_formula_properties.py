"""The contract's pinned text, as calls with their right answers. No answer comes from the domain's formulas."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC
from fractions import Fraction
from functools import partial
from itertools import pairwise, product
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

from alkstore.testing import _cron_oracle as oracle
from alkstore.testing._counterexamples import Call, Property
from alkstore.testing._cron_oracle import DAY, HOUR, MINUTE, REACH, SECOND, Fields, at
from alkstore_domain.errors import InvalidArgument

_OPTIONS = "an enqueue option that is not None beats the queue's, which beats the default."
_RUN_AT = "run_at is now + delay if given, else run_at if given, else now."
_BACKOFF = "ceiling = min(3600 s, base * 2^(n-1)); delay = ceiling/2 + u * ceiling/2, rounded down to a microsecond."
_EVERY = "@every fires at phase + k * interval, without drift, and the next boundary is strictly later."
_CATCH_UP = "of the unfired boundaries up to and including now, the latest catch_up fire, in order."
_CRON = "the next boundary is strictly later; across a clock change a fixed time fires once, others follow real time."
_CALENDAR = "names, macros and day fields follow Debian cron."
_REFUSAL = "a spec that is malformed or can never fire is InvalidArgument."

_CENTURY = 36_525 * DAY
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
_BERLIN = ZoneInfo("Europe/Berlin")
_LARGEST_DRAW = math.nextafter(1, 0)

# The first two boundaries after noon on 10 January 2024, in Berlin's winter time.
_CALENDAR_SPECS = {
    "@hourly": ["2024-01-10T13:00", "2024-01-10T14:00"],
    "@daily": ["2024-01-11T00:00", "2024-01-12T00:00"],
    "@weekly": ["2024-01-14T00:00", "2024-01-21T00:00"],
    "@monthly": ["2024-02-01T00:00", "2024-03-01T00:00"],
    "@yearly": ["2025-01-01T00:00", "2026-01-01T00:00"],
    "0 9 * FEB mon-tue": ["2024-02-05T09:00", "2024-02-06T09:00"],
    "0 0 * * 7": ["2024-01-14T00:00", "2024-01-21T00:00"],
    "0 0 29 2 *": ["2024-02-29T00:00", "2028-02-29T00:00"],
    "0 0 13 * fri": ["2024-01-12T00:00", "2024-01-13T00:00"],  # Either day field will do,
    "0 0 */2 * fri": ["2024-01-19T00:00", "2024-02-09T00:00"],  # unless one starts with a star.
}
_REFUSED_SPECS = [
    *["", " ", "* * * *", "* * * * * * *", "60 * * * *", "* 24 * * *", "60 * * * * *", "*/0 * * * *"],
    *["* * 0 * *", "* * * 13 *", "* * * * 8", "* * * * someday", "0 0 30 2 *", "0 0 31 4,6 *", "² * * * *"],
    *["@reboot", "@every", "@every 5", "@every 0s", "@every -1s", "@every 1.5h", "@every 1w", "@every 40000d"],
    f"@every {'9' * 5000}s",
]

fields = st.builds(
    Fields, *(st.sampled_from(list(field)) for field in [oracle.SECONDS, oracle.MINUTES, oracle.HOURS, oracle.WEEKDAYS])
)
instants = st.integers(0, 4_000_000_000 * SECOND)
_spans = st.integers(-_CENTURY, _CENTURY)
_intervals = st.tuples(st.integers(1, 1000), st.sampled_from(list(_UNITS)))
_catch_ups = st.integers(1, 64)


def properties(examples: int) -> Iterator[Property]:
    """The cheapest first. Edges that a search could miss by chance are fixed cases, listed smallest first."""
    yield _always(_OPTIONS, [call for values in product([0, 1], repeat=3) for call in _options(*values)])
    yield Property(_OPTIONS, st.builds(_options, st.integers(), st.integers(), st.integers()), examples)
    yield _always(_RUN_AT, [call for values in product([0, 1, -1], repeat=3) for call in _run_at(*values)])
    yield Property(_RUN_AT, st.builds(_run_at, _spans, _spans, _spans), examples)

    edges = product([1, 5 * SECOND, HOUR], [1, 3, 10, 11, 32, 33, 2000], [0.0, 0.5, _LARGEST_DRAW])
    yield _always(_BACKOFF, [call for edge in edges for call in _backoff(*edge)])
    yield _always(_BACKOFF, [Call("backoff", (5 * SECOND, 2**31 - 1, 0.0), 1800 * SECOND)])
    draws = st.floats(0, 1, exclude_max=True)
    yield Property(_BACKOFF, st.builds(_backoff, st.integers(0, _CENTURY), st.integers(1, 200), draws), examples)
    # Most of that range is at the cap, so the doubling gets a search of its own.
    yield Property(_BACKOFF, st.builds(_backoff, st.integers(0, 10 * SECOND), st.integers(1, 40), draws), examples)

    yield Property(_EVERY, st.builds(_every_next, _intervals, instants, instants), examples)
    periods, fractions = st.integers(-1, 1000), st.floats(0, 0.999)
    yield Property(_CATCH_UP, st.builds(_every_due, _intervals, instants, periods, fractions, _catch_ups), examples)
    yield _always(_CATCH_UP, _every_due((1, "s"), 0, 64, 0.0, 64))

    yield _always(_CALENDAR, _calendar())
    start = at("2024-01-01T00:00Z")
    yield _always(_REFUSAL, [Call("next_boundary", (spec, UTC, start, 0), InvalidArgument) for spec in _REFUSED_SPECS])

    # Each of these examples walks 60 hours of minutes, and there are ten changes to share them between.
    share = math.ceil(examples * 15 / 100)
    near = st.lists(st.integers(-2 * HOUR, 2 * HOUR), max_size=4)
    lags = st.integers(-30, 120).map(MINUTE.__mul__) | st.integers(-HOUR, REACH - HOUR)
    for zone_name, change in oracle.CHANGES:
        yield Property(_CRON, st.builds(partial(_cron_next, zone_name, change), fields, near, instants), share)
        yield _always(_CRON, _cron_next(zone_name, change, Fields("", "30", "0-23", "*"), [], 0))
        yield Property(_CATCH_UP, st.builds(partial(_cron_due, zone_name, change), fields, lags, _catch_ups), share)


def _always(rule: str, calls: Sequence[Call]) -> Property:
    return Property(rule, st.builds(lambda: calls), 1)


def _options(enqueue: int, queue: int, default: int) -> list[Call]:
    return [
        Call("resolve_option", (*given, default), next(value for value in (*given, default) if value is not None))
        for given in product([None, enqueue], [None, queue])
    ]


def _run_at(now: int, delay: int, run_at: int) -> list[Call]:
    return [
        Call("resolve_run_at", (None, None), now, now),
        Call("resolve_run_at", (None, run_at), run_at, now),
        Call("resolve_run_at", (delay, None), now + delay, now),
        Call("resolve_run_at", (delay, run_at), now + delay, now),
    ]


def _backoff(base: int, attempt: int, draw: float) -> list[Call]:
    ceiling = Fraction(min(3600 * SECOND, base * 2 ** (attempt - 1)))
    return [Call("backoff", (base, attempt, draw), math.floor(ceiling / 2 + Fraction(draw) * ceiling / 2))]


def _every_next(interval: tuple[int, str], after: int, phase: int) -> list[Call]:
    count, unit = interval
    spec, step = f"@every {count}{unit}", count * _UNITS[unit]
    boundary = phase + (math.floor(Fraction(after - phase, step)) + 1) * step
    return [
        Call("next_boundary", (spec, UTC, after, phase), boundary),
        Call("next_boundary", (spec, UTC, boundary, phase), boundary + step),
        Call("next_boundary", (spec, _BERLIN, after, phase), boundary),
    ]


def _every_due(interval: tuple[int, str], first: int, periods: int, fraction: float, catch_up: int) -> list[Call]:
    count, unit = interval
    step = count * _UNITS[unit]
    now = first + periods * step + int(fraction * step)
    due = [first + k * step for k in range(periods + 1)]
    return [Call("due_boundaries", (f"@every {count}{unit}", _BERLIN, first, now, catch_up), due[-catch_up:])]


def _calendar() -> list[Call]:
    return [
        Call("next_boundary", (spec, _BERLIN, after, 0), boundary)
        for spec, walls in _CALENDAR_SPECS.items()
        for after, boundary in pairwise(at(f"{wall}+01:00") for wall in ["2024-01-10T12:00", *walls])
    ]


def _cron_next(zone_name: str, change: str, fields: Fields, lags: list[int], phase: int) -> list[Call]:
    boundaries, instant = oracle.boundaries_around(zone_name, change, fields), at(change)
    middle = bisect_right(boundaries, instant)
    starts = [boundary - lag for boundary in boundaries[max(0, middle - 3) : middle + 3] for lag in [0, 1]]
    starts += [instant + lag for lag in [*lags, HOUR - REACH, -1, 0, 10 * SECOND, 10 * MINUTE, 45 * MINUTE]]
    # The sparsest of these specs is weekly, and a change may skip it once.
    answers = [*boundaries, range(instant + REACH, instant + 15 * DAY)]
    return [
        Call(
            "next_boundary", (fields.spec, ZoneInfo(zone_name), after, phase), answers[bisect_right(boundaries, after)]
        )
        for after in starts
    ]


def _cron_due(zone_name: str, change: str, fields: Fields, lag: int, catch_up: int) -> list[Call]:
    boundaries, now = oracle.boundaries_around(zone_name, change, fields), at(change) + lag
    first = boundaries[0] if boundaries else now + 1
    due = [boundary for boundary in boundaries if boundary <= now]
    return [Call("due_boundaries", (fields.spec, ZoneInfo(zone_name), first, now, catch_up), due[-catch_up:])]
