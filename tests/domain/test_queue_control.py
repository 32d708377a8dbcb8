import pytest

from alkstore_domain.jobs.job import Throttle
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState

RATE = RateLimit(limit=1, per=500_000, burst=3)
SPENT = QueueControl(False, RATE, RateState(1_500_000, 0))


@pytest.mark.parametrize(
    ("control", "wanted", "allowance", "wait"),
    [
        (UNRESTRICTED, 9, 9, 0),
        (QueueControl(paused=True), 9, 0, None),
        (QueueControl(rate=RATE), 9, 3, 0),
        (QueueControl(rate=RATE), 2, 2, 0),
        (SPENT, 9, 0, 500_000),
    ],
)
def test_what_a_queue_allows_and_when(control, wanted, allowance, wait):
    assert (control.allowance(wanted, 0), control.wait(0)) == (allowance, wait)


def test_only_a_throttled_queue_keeps_count():
    assert QueueControl(rate=RATE).after_claims(3, 0) == SPENT
    assert UNRESTRICTED.after_claims(3, 0) == UNRESTRICTED


def test_the_throttle_is_reported_in_seconds():
    assert (UNRESTRICTED.throttle(), SPENT.throttle()) == (None, Throttle(1, 0.5, 3))


def test_only_a_different_rate_gives_a_fresh_burst_and_none_ends_a_pause():
    paused = SPENT.with_pause(True)
    assert paused.with_rate(RATE) == QueueControl(True, RATE, SPENT.used)
    assert paused.with_rate(RateLimit(2, 5, 1)) == QueueControl(True, RateLimit(2, 5, 1), RateState())
