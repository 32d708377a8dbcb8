import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.limits.rate_limit import RateLimit, RateState, rate_limit
from alkstore_domain.units import SECOND
from alkstore_domain.validation import MAX_DURATION

# A permit lasts 3⅓ microseconds, so any rounding shows.
THIRDS = RateLimit(limit=3, per=10, burst=2)


def test_an_unused_limit_has_been_whole_since_1970():
    assert RateState() == (0, 0)


@pytest.mark.parametrize(
    ("state", "available", "wait", "after_one_more"),
    [
        (RateState(), 2, 0, (103, 1)),
        (RateState(100, 0), 2, 0, (103, 1)),
        (RateState(100, 1), 1, 0, (103, 2)),
        (RateState(103, 1), 1, 0, (106, 2)),
        (RateState(103, 2), 0, 1, (107, 0)),
        (RateState(106, 2), 0, 4, (110, 0)),
        (RateState(200, 0), 0, 97, (203, 1)),
        (RateState(103, 50), 0, 1, (107, 0)),  # A remainder that was stored under a higher limit.
    ],
)
def test_permits_are_counted_to_a_fraction_of_a_microsecond(state, available, wait, after_one_more):
    assert (THIRDS.available(state, 100), THIRDS.wait(state, 100)) == (available, wait)
    assert THIRDS.take(state, 100, 1) == after_one_more
    assert THIRDS.try_take(state, 100) == (wait, state if wait else after_one_more)


def test_several_permits_cost_their_sum():
    assert THIRDS.take(RateState(), 100, 2) == (106, 2)


def test_a_rate_may_be_one_at_a_time_or_take_a_century_to_earn_back():
    assert unwrap(rate_limit(1, 2, 1)) == RateLimit(1, 2 * SECOND, 1)
    assert unwrap(rate_limit(3, MAX_DURATION // SECOND, 3)) == RateLimit(3, MAX_DURATION, 3)


@pytest.mark.parametrize(
    ("arguments", "blamed"),
    [((0, 1, 1), "limit"), ((1, 0, 1), "per"), ((1, 1, 0), "burst"), ((3, MAX_DURATION // SECOND, 4), "burst")],
)
def test_a_bad_rate_is_refused_by_name(arguments, blamed):
    with pytest.raises(InvalidArgument, match=f"^{blamed} must"):
        unwrap(rate_limit(*arguments))
