import pytest
from returns.result import Failure, Success

from alkstore_domain import validation
from alkstore_domain.decisions import both, each, invalid, unwrap
from alkstore_domain.errors import InvalidArgument


@pytest.mark.parametrize(
    ("check", "value"),
    [
        (validation.duration, float("nan")),
        (validation.duration, "soon"),
        (validation.positive_duration, 0),
        (validation.integer, "5"),
    ],
)
def test_a_refusal_is_a_failure_that_names_the_argument(check, value):
    decided = check("delay", value)
    assert isinstance(decided, Failure)
    assert isinstance(decided.failure(), InvalidArgument)
    assert str(decided.failure()).startswith("delay must")


def test_composed_decisions_give_every_value_or_the_first_refusal():
    assert (unwrap(both(Success(1), Success(2))), unwrap(each([Success(1), Success(2)]))) == ((1, 2), [1, 2])
    for composed in (
        both(invalid("first"), invalid("second")),
        each([Success(1), invalid("first"), invalid("second")]),
    ):
        with pytest.raises(InvalidArgument, match="first"):
            unwrap(composed)
