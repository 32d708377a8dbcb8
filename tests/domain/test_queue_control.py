import pytest

from alkstore_domain.gates import OPEN, Gate
from alkstore_domain.jobs import Throttle
from alkstore_domain.rates import Debt, Rate

RATE = Rate(limit=1, per=500_000, burst=3)
SPENT = Gate(False, RATE, Debt(1_500_000, 0))


@pytest.mark.parametrize(
    ("gate", "wanted", "allowance", "wait"),
    [
        (OPEN, 9, 9, 0),
        (Gate(paused=True), 9, 0, None),
        (Gate(rate=RATE), 9, 3, 0),
        (Gate(rate=RATE), 2, 2, 0),
        (SPENT, 9, 0, 500_000),
    ],
)
def test_what_a_gate_lets_through_and_when(gate, wanted, allowance, wait):
    assert (gate.allowance(wanted, 0), gate.wait(0)) == (allowance, wait)


def test_only_a_throttled_gate_keeps_count():
    assert Gate(rate=RATE).after_claims(3, 0) == SPENT
    assert OPEN.after_claims(3, 0) == OPEN


def test_the_throttle_is_reported_in_seconds():
    assert (OPEN.throttle(), SPENT.throttle()) == (None, Throttle(1, 0.5, 3))


def test_only_a_different_rate_forgives_the_debt_and_none_ends_a_pause():
    paused = SPENT.with_pause(True)
    assert paused.with_rate(RATE) == Gate(True, RATE, SPENT.debt)
    assert paused.with_rate(Rate(2, 5, 1)) == Gate(True, Rate(2, 5, 1), Debt())
