"""When a sleep, a receive or a join is over, and what a parent learns of its children."""

import pytest

from alkstore import CodecError, StepFailed
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import Wait
from alkstore_domain.jobs.transitions import DeleteJob
from alkstore_domain.units import When
from alkstore_domain.validation import MAX_DURATION
from alkstore_domain.workflows import steps, waits
from alkstore_domain.workflows.steps import ChildOutcome, StepRow
from alkstore_domain.workflows.waits import Signal
from tests.domain.rows import job_row

CALL = StepRow(3, "go", 0, "receive")
WAIT = CALL._replace(started_at=10, deadline=20)
ENDLESS = WAIT._replace(deadline=None)


@pytest.mark.parametrize(("until", "deadline"), [(None, None), (When(5, True), 15), (When(5, False), 5)])
def test_a_waits_deadline_is_fixed_when_it_begins(until, deadline):
    assert waits.begin_wait(CALL, until, 10) == CALL._replace(started_at=10, deadline=deadline)


@pytest.mark.parametrize(
    ("deadline", "sent_at", "is_accepted"),
    [(None, 10**18, True), (20, 0, True), (20, 20, True), (20, 21, False), (5, 10, True), (5, 11, False)],
)
def test_a_signal_counts_if_it_was_sent_by_the_deadline_or_before_the_wait(deadline, sent_at, is_accepted):
    wait = WAIT._replace(deadline=deadline)
    assert waits.accepts(wait, Signal(1, sent_at, "1")) is is_accepted
    assert waits.accepts(wait, None) is False


def test_a_payload_of_the_wrong_type_is_a_failure_of_the_receive():
    failure = steps.failure(waits.rejected(WAIT, CodecError("not a bool")))
    assert isinstance(failure, StepFailed)
    assert (failure.name, failure.step_number) == ("go", 3)
    assert failure.error.endswith("not a bool")


@pytest.mark.parametrize("now", [15, 25])
def test_what_was_awaited_ends_the_wait_even_after_the_deadline(now):
    assert waits.end_wait(WAIT, "null", now) == WAIT._replace(ended_at=now, result="null")


@pytest.mark.parametrize(("kind", "error"), [("sleep", None), ("receive", "timed out"), ("join", "timed out")])
def test_a_wait_ends_exactly_at_its_deadline(kind, error):
    wait = WAIT._replace(kind=kind)
    assert waits.end_wait(wait, None, 19) is wait
    for now in (20, 21):
        assert waits.end_wait(wait, None, now) == wait._replace(ended_at=now, error=error)


def test_a_wait_with_no_deadline_never_times_out():
    assert waits.end_wait(ENDLESS, None, 10**18) is ENDLESS


def test_a_job_is_suspended_for_the_rest_of_its_wait():
    assert waits.suspension(WAIT, 13) == Wait("receive", "go", 7)
    assert waits.suspension(ENDLESS, 13) == Wait("receive", "go", MAX_DURATION)


@pytest.mark.parametrize("has_signal", [True, False])
@pytest.mark.parametrize("has_live_child", [True, False])
def test_only_what_a_run_waits_for_wakes_it(has_signal, has_live_child):
    for kind, expected in {"sleep": False, "receive": has_signal, "join": not has_live_child}.items():
        assert waits.is_over(Wait(kind, "go"), has_signal=has_signal, has_live_child=has_live_child) is expected


@pytest.mark.parametrize("done_retention", [0, 5])
def test_a_childs_result_reaches_its_parent_whatever_its_retention(done_retention):
    ack = transitions.ack(job_row(done_retention=done_retention), "7")
    assert waits.outcome_of(ack, 50) == ChildOutcome("7", None)


@pytest.mark.parametrize(
    ("transition", "reason", "error"),
    [
        (transitions.fail(job_row(), "no"), Reason.FAILED, "no"),
        (transitions.retry(job_row(max_attempts=1), "no", None, 0.5), Reason.FAILED, "no"),
        (transitions.rescue(job_row(max_attempts=1)), Reason.LEASE_EXPIRED, "claim expired"),
        (transitions.expire(job_row(phase="ready")), Reason.EXPIRED, "expired"),
        (transitions.cancel(job_row(), 50), Reason.CANCELLED, "cancelled"),
        (transitions.cancel(job_row(phase="scheduled"), 50), Reason.CANCELLED, "cancelled"),
    ],
)
def test_a_child_that_ends_in_any_other_way_is_dead_to_its_parent(transition, reason, error):
    outcome = waits.outcome_of(transition, 50)
    child = waits.failed_child(1, outcome)
    assert outcome.result is None
    assert (child.phase, child.ended_at, child.reason, child.last_error) == ("dead", 50, reason, error)


@pytest.mark.parametrize(
    "transition",
    [
        transitions.retry(job_row(), "no", None, 0.5),
        transitions.release(job_row()),
        transitions.suspend(job_row(), Wait("sleep", "nap", 5)),
        DeleteJob(job_row(phase="done"), Reason.CANCELLED),
        DeleteJob(job_row(phase="dead"), Reason.CANCELLED),
    ],
)
def test_a_child_that_goes_on_or_had_already_ended_tells_its_parent_nothing(transition):
    assert waits.outcome_of(transition, 50) is None


def test_a_done_childs_row_gives_its_result():
    assert waits.ended_as(job_row(phase="done", result="7")) == ChildOutcome("7", None)


def test_a_parent_keeps_a_dead_childs_row_without_its_bulk():
    end = "." * 1999 + "!"
    dead = job_row(phase="dead", payload='"large"', history="[]", last_error="start" + end)
    outcome = waits.ended_as(dead)
    assert waits.failed_child(1, outcome) == dead._replace(payload="null", history=None, last_error=end)
    assert "history" not in outcome.failure
    assert waits.failed_child(1, waits.ended_as(job_row(phase="dead"))).last_error == ""


@pytest.mark.parametrize("failure", ["{}", None])
def test_a_child_that_left_no_record_counts_as_deleted(failure):
    child = waits.failed_child(4, ChildOutcome(None, failure))
    assert (child.id, child.phase, child.last_error) == (4, "dead", "deleted")


@pytest.mark.parametrize(("kind", "message"), [("receive", "no signal 'go'"), ("join", "the children of join 'go'")])
def test_a_timeout_says_what_did_not_come(kind, message):
    assert str(waits.timed_out(WAIT._replace(kind=kind))).startswith(message)


def test_a_rejected_signal_is_read_by_no_call():
    assert waits.REJECTED == 0  # it is stored, and calls are numbered from 1


def test_a_child_that_was_done_retried_and_cancelled_leaves_no_result():
    outcome = waits.outcome_of(DeleteJob(job_row(phase="ready", result="7"), Reason.CANCELLED), 10)
    assert (outcome.result, waits.failed_child(1, outcome).result) == (None, None)
