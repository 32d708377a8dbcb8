import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.formulas import backoff, resolve_option, resolve_run_at
from alkstore_domain.timing import LONGEST, SECOND

bases = st.integers(0, LONGEST)
attempts = st.integers(1, 200)
draws = st.floats(0, 1, exclude_max=True)
spans = st.integers(-LONGEST, LONGEST)


@pytest.mark.parametrize(
    ("attempt", "draw", "seconds"), [(1, 0.0, 2.5), (3, 0.5, 15), (11, 0.0, 1800), (2**31 - 1, 0.0, 1800)]
)
def test_backoff_gives_the_contracts_examples(attempt, draw, seconds):
    assert backoff(5 * SECOND, attempt, draw) == seconds * SECOND


@given(bases, attempts, draws)
def test_backoff_is_the_pinned_formula_in_exact_arithmetic(base, attempt, draw):
    ceiling = Fraction(min(3600 * SECOND, base * 2 ** (attempt - 1)))
    assert backoff(base, attempt, draw) == math.floor(ceiling / 2 + Fraction(draw) * ceiling / 2)


@given(bases, attempts, draws, draws)
def test_backoff_never_falls_as_attempts_or_the_draw_rise(base, attempt, one, other):
    low, high = sorted((one, other))
    assert backoff(base, attempt, low) <= backoff(base, attempt + 1, low) <= backoff(base, attempt + 1, high)


def test_the_largest_draw_stays_under_the_ceiling():
    assert backoff(3600 * SECOND, 1, math.nextafter(1, 0)) == 3600 * SECOND - 1


def test_the_smallest_base_reaches_the_cap():
    assert backoff(1, 10**6, 0.0) == 1800 * SECOND


@given(st.none() | st.integers(), st.none() | st.integers(), st.integers())
def test_the_first_option_that_is_given_wins(enqueue, queue, default):
    assert resolve_option(enqueue, queue, default) == next(v for v in (enqueue, queue, default) if v is not None)


@given(spans, spans, spans)
def test_delay_beats_run_at_which_beats_now(now, delay, run_at):
    assert resolve_run_at(delay, run_at).given(now) == now + delay
    assert resolve_run_at(delay, None).given(now) == now + delay
    assert resolve_run_at(None, run_at).given(now) == run_at
    assert resolve_run_at(None, None).given(now) == now
