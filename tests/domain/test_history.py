from datetime import UTC, datetime, timedelta
from functools import reduce

import pytest

from alkstore_domain.jobs.history import Attempt, Reason, read_history, with_attempt

START = datetime(2030, 1, 1, microsecond=1, tzinfo=UTC)


def attempt(number):
    return Attempt(number, "w", START, START + timedelta(seconds=number), Reason.TIMED_OUT, "a.Error", f"Zoë {number}")


@pytest.mark.parametrize(
    ("failures", "kept"),
    [(0, []), (2, [1, 2]), (25, range(1, 26)), (26, [1, *range(3, 27)]), (99, [1, *range(76, 100)])],
)
def test_the_history_keeps_the_first_attempt_and_the_latest_24(failures, kept):
    stored = reduce(with_attempt, map(attempt, range(1, failures + 1)), None)
    assert read_history(stored) == list(map(attempt, kept))
