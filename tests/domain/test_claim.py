import math
from itertools import pairwise

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidName
from alkstore_domain.jobs.claim import ClaimRequest, QueueSnapshot, check_claim, claim_order
from alkstore_domain.limits.queue_control import UNRESTRICTED, QueueControl
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from tests.domain.rows import job_row

IDLE = QueueSnapshot(100, False, None, None, None, None, False, None, UNRESTRICTED)
PAUSED = QueueControl(paused=True)
OPENS_IN_7 = QueueControl(False, RateLimit(1, 10, 1), RateState(107, 0))


def test_a_claim_never_asks_for_a_negative_number():
    assert unwrap(check_claim(2, "w", 1.5)) == (2, "w", 1.5)
    assert unwrap(check_claim(-1, None, None)) == (0, None, math.inf)


def test_a_blank_worker_id_is_refused():
    with pytest.raises(InvalidName, match=r"^worker_id must"):
        unwrap(check_claim(1, " ", 0))


def test_the_order_is_highest_priority_then_earliest_then_lowest_id():
    jobs = [
        job_row(id=9, priority=1, run_at=9),
        job_row(id=8, run_at=1),
        job_row(id=1, run_at=2),
        job_row(id=2, run_at=2),
    ]
    assert all(claim_order(earlier) < claim_order(later) for earlier, later in pairwise(jobs))


@pytest.mark.parametrize(
    ("seen", "slow_path", "wait", "blocked"),
    [
        ({}, False, None, False),
        ({"has_ready": True}, False, 0, True),
        ({"has_ready": True, "has_keyed_ready": True}, True, 0, True),
        ({"has_ready": True, "control": PAUSED}, True, None, False),
        ({"has_ready": True, "control": OPENS_IN_7}, True, 7, True),
        ({"next_run_at": 99}, True, 0, True),
        ({"next_run_at": 100}, True, 0, True),
        ({"next_run_at": 101}, False, 1, False),
        ({"next_run_at": 109, "control": OPENS_IN_7}, True, 9, False),
        ({"next_run_at": 105, "next_recheck": 103}, False, 3, False),
        ({"next_recheck": 100}, True, 0, True),
        ({"next_deadline": 90}, True, 0, False),
        ({"next_expiry": 100}, True, 0, False),
        ({"next_deadline": 105, "next_expiry": 104, "next_run_at": 106}, False, 4, False),
        ({"next_deadline": 105, "has_ready": True, "control": PAUSED}, True, 5, False),
    ],
)
def test_what_a_claimer_makes_of_a_queue(seen, slow_path, wait, blocked):
    snapshot = IDLE._replace(**seen)
    assert (snapshot.needs_slow_path(), snapshot.wait(), snapshot.is_blocked()) == (slow_path, wait, blocked)


def test_a_fair_job_is_work_now_and_needs_the_slow_path():
    fair = IDLE._replace(fair_priority=0)
    assert (fair.needs_slow_path(), fair.wait()) == (True, 0)


def test_a_request_takes_rescued_jobs_unless_it_says_otherwise():
    assert not ClaimRequest("q", 1, None, 7).skip_rescued
