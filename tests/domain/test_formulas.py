import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alkstore_domain.formulas import backoff
from alkstore_domain.units import SECOND
from alkstore_domain.validation import MAX_DURATION
from tests.domain.effort import EXAMPLES

bases = st.integers(0, MAX_DURATION)
attempts = st.integers(1, 200)
draws = st.floats(0, 1, exclude_max=True)


@pytest.mark.parametrize(
    ("attempt", "draw", "seconds"), [(1, 0.0, 2.5), (3, 0.5, 15), (11, 0.0, 1800), (2**31 - 1, 0.0, 1800)]
)
def test_backoff_gives_the_contracts_examples(attempt, draw, seconds):
    assert backoff(5 * SECOND, attempt, draw) == seconds * SECOND


@settings(max_examples=EXAMPLES, deadline=None)
@given(bases, attempts, draws, draws)
def test_backoff_never_falls_as_attempts_or_the_draw_rise(base, attempt, one, other):
    low, high = sorted((one, other))
    assert backoff(base, attempt, low) <= backoff(base, attempt + 1, low) <= backoff(base, attempt + 1, high)


def test_the_largest_draw_stays_under_the_ceiling():
    assert backoff(3600 * SECOND, 1, math.nextafter(1, 0)) == 3600 * SECOND - 1


def test_the_smallest_base_reaches_the_cap():
    assert backoff(1, 10**6, 0.0) == 1800 * SECOND
