import pytest
from hypothesis import given
from hypothesis import strategies as st
from returns.result import Failure, Success

from alkstore_domain import validation
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease, SetState
from alkstore_domain.units import SECOND
from tests.domain.rows import job_row

FIRST = job_row(dead_retention=9)
LAST = job_row(attempts=3, dead_retention=9)
KEPT = job_row(done_retention=4)


@pytest.mark.parametrize(
    ("decided", "expected"),
    [
        (transitions.ack(FIRST, "1"), DeleteJob(FIRST)),
        (transitions.ack(KEPT, "1"), SetState(KEPT, "done", 1, result="1", keep_for=4)),
        (transitions.ack_all([FIRST, KEPT]), [DeleteJob(FIRST), SetState(KEPT, "done", 1, keep_for=4)]),
        (transitions.retry(FIRST, "no", None, 0.5), SetState(FIRST, "scheduled", 1, 3_750_000, "no")),
        (transitions.retry(FIRST, "no", 1e-6, 0.5), SetState(FIRST, "scheduled", 1, 1, "no")),
        (transitions.retry(FIRST, "no", 0, 0.5), SetState(FIRST, "ready", 1, 0, "no")),
        (transitions.retry(FIRST, "no", -1, 0.5), SetState(FIRST, "ready", 1, -SECOND, "no")),
        (transitions.retry(LAST, "no", 1, 0.5), SetState(LAST, "dead", 3, error="no", keep_for=9)),
        (transitions.fail(FIRST, "no"), SetState(FIRST, "dead", 1, error="no", keep_for=9)),
        (transitions.release(LAST), SetState(LAST, "ready", 2, 0)),
        (transitions.release(LAST, 2, "later"), SetState(LAST, "scheduled", 2, 2 * SECOND, "later")),
        (transitions.give_back(LAST), SetState(LAST, "ready", 2)),
        (transitions.take_back(FIRST), SetState(FIRST, "ready", 1, error="claim expired")),
        (transitions.take_back(LAST), SetState(LAST, "dead", 3, error="claim expired", keep_for=9)),
        (transitions.expire(FIRST), SetState(FIRST, "dead", 1, error="expired", keep_for=9)),
        (transitions.heartbeat(FIRST), ExtendLease(FIRST, 300 * SECOND)),
        (transitions.heartbeat(FIRST, 2), ExtendLease(FIRST, 2 * SECOND)),
        (transitions.requeue("q", 5), Revive("q", 5, 0)),
    ],
)
def test_each_transition_gives_its_command(decided, expected):
    assert decided == Success(expected)


@pytest.mark.parametrize(
    ("decided", "argument"),
    [
        (transitions.retry(FIRST, "no", float("nan"), 0.0), "delay"),
        (transitions.release(FIRST, "soon"), "delay"),
        (transitions.heartbeat(FIRST, 0), "extend"),
        (transitions.requeue("q", "5"), "id"),
    ],
)
def test_a_refusal_is_a_failure_that_names_the_argument(decided, argument):
    assert isinstance(decided, Failure)
    assert isinstance(decided.failure(), InvalidArgument)
    assert str(decided.failure()).startswith(f"{argument} must")


@pytest.mark.parametrize(
    ("phase", "expires_at", "expired"),
    [
        ("ready", 10, True),
        ("scheduled", 10, True),
        ("parked", 9, True),
        ("ready", 11, False),
        ("ready", None, False),
        ("processing", 9, False),
        ("dead", 9, False),
    ],
)
def test_only_a_pending_job_expires(phase, expires_at, expired):
    assert transitions.has_expired(job_row(phase=phase, expires_at=expires_at), 10) is expired


@given(st.text(st.characters(codec=None, exclude_categories=())), st.integers(1, 3000))
def test_any_text_becomes_storable(text, repeats):
    stored = validation.error_text(text * repeats)
    assert "\0" not in stored
    assert len(stored.encode()) <= 16 * 1024
