"""A run's recorded calls: what a replay finds, when a failure is recorded, and which children may be spawned."""

import json

import pytest

from alkstore import Fail, Retry, Snooze, StepFailed
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Misuse
from alkstore_domain.jobs import options
from alkstore_domain.jobs.options import QUEUE_DEFAULTS
from alkstore_domain.units import to_datetime
from alkstore_domain.workflows import steps
from alkstore_domain.workflows.steps import ChildOutcome, Spawned, Step, StepRow
from tests.domain.rows import job_row

CHARGE = StepRow(1, "charge", 0, "step")


def test_a_new_call_has_no_times_and_no_outcome():
    assert CHARGE == (1, "charge", 0, "step", 0, None, None, None, None, None)


def test_a_call_is_known_by_its_name_and_its_occurrence():
    recorded = {("charge", 0): CHARGE}
    assert unwrap(steps.find_call(recorded, ("charge", 0), "step")) is CHARGE
    assert unwrap(steps.find_call(recorded, ("charge", 1), "step")) is None
    assert unwrap(steps.find_call(recorded, ("refund", 0), "sleep")) is None


def test_another_kind_of_call_under_a_recorded_name_is_refused():
    with pytest.raises(Misuse, match="'charge' was recorded as a step, but is now a sleep"):
        unwrap(steps.find_call({("charge", 0): CHARGE}, ("charge", 0), "sleep"))


def test_a_run_records_ten_thousand_calls_and_can_still_replay_them():
    recorded = {("charge", n): CHARGE for n in range(9_999)}
    assert unwrap(steps.find_call(recorded, ("charge", 9_999), "step")) is None
    recorded["charge", 9_999] = CHARGE
    assert unwrap(steps.find_call(recorded, ("charge", 9_999), "step")) is CHARGE
    with pytest.raises(Misuse, match="at most 10,000 calls"):
        unwrap(steps.find_call(recorded, ("charge", 10_000), "step"))


@pytest.mark.parametrize(("is_workflow", "attempts"), [(None, 1), (None, 3), (True, 0), (True, 2)])
def test_recording_makes_the_attempt_a_workflows_first(is_workflow, attempts):
    recorded = steps.after_recording(job_row(is_workflow=is_workflow, attempts=attempts))
    assert recorded == job_row(is_workflow=True, attempts=1)


def test_recording_gives_the_same_row_back_if_there_is_nothing_to_write():
    job = job_row(is_workflow=True, attempts=1)
    assert steps.after_recording(job) is job


@pytest.mark.parametrize(
    ("error", "attempts", "retry_on", "is_recorded"),
    [
        (KeyError(), 2, None, False),
        (KeyError(), 3, None, True),
        (KeyError(), 4, None, True),
        (KeyError(), 1, (KeyError,), False),
        (KeyError(), 1, (OSError,), True),
        (Retry(1), 1, (OSError,), False),
        (Retry(1), 3, None, True),
        (Fail(), 1, None, True),
        (StepFailed("inner", None, "no"), 1, None, True),
        (Snooze(1), 3, (OSError,), False),
    ],
    ids=repr,
)
def test_a_steps_exception_is_recorded_only_if_no_retry_follows(error, attempts, retry_on, is_recorded):
    assert steps.is_last_try(job_row(attempts=attempts, max_attempts=3), error, retry_on) is is_recorded


def test_a_failed_step_keeps_the_error_and_its_type():
    assert steps.failed(CHARGE, KeyError("no")) == CHARGE._replace(
        error="KeyError: 'no'", error_type="builtins.KeyError"
    )
    fail = Fail("declined")
    assert steps.failed(CHARGE, fail).error == "declined"
    fail.__cause__ = KeyError("why")
    assert "KeyError: 'why'" in steps.failed(CHARGE, fail).error


def test_a_step_key_is_the_same_on_each_try_and_in_each_release():
    """Another system holds the key of a step that is under way, so a new formula would repeat that step's effect."""
    for job in (job_row(), job_row(attempts=2, token=8, run_at=5)):
        assert steps.step_key(job, ("charge", 0)) == "04090a1e5378c019e5dd7ab2fdaf0c95"


def test_a_step_key_differs_by_job_database_name_and_occurrence():
    jobs, calls = (job_row(), job_row(id=2), job_row(created_at=1)), (("a", 0), ("a", 1), ("b", 0))
    assert len({steps.step_key(job, call) for job in jobs for call in calls}) == 9


@pytest.mark.parametrize(
    ("kind", "stored", "shown"),
    [
        ("step", None, None),
        ("step", {"ids": [1]}, {"ids": [1]}),
        ("receive", [[1, 2]], [[1, 2]]),
        ("spawn", None, None),
        ("spawn", {"queue": "q", "ids": [4, 5]}, [4, 5]),
        ("join", None, None),
        ("join", [["7", None], [None, "{}"], [None, None]], [7, None, None]),
    ],
)
def test_users_see_a_calls_result_as_plain_json(kind, stored, shown):
    assert steps.view(CHARGE._replace(kind=kind, result=stored and json.dumps(stored))).result == shown


def test_users_see_a_calls_times_as_datetimes():
    ended = StepRow(1, "go", 0, "receive", started_at=1, ended_at=3, deadline=2, error="timed out")
    assert steps.view(ended) == Step("go", "receive", None, "timed out", *map(to_datetime, (1, 3, 2)))
    assert steps.view(CHARGE) == Step("charge", "step", None, None, to_datetime(0), None, None)


def test_the_results_of_spawns_and_joins_are_read_back():
    assert steps.spawned(CHARGE._replace(result='{"queue": "q", "ids": [4]}')) == Spawned("q", [4])
    assert steps.joined(CHARGE._replace(result='[["7", null]]')) == [ChildOutcome("7", None)]
    assert steps.joined(CHARGE) == []


def child(queue="q", **opts):
    return unwrap(options.for_enqueue(QUEUE_DEFAULTS._replace(queue=queue), opts))


ORDERED = job_row(id=9, sequence_key=child(order_key="k").sequence_key)


@pytest.mark.parametrize(
    ("parent", "new"),
    [
        (job_row(id=9), child()),
        (ORDERED, child()),
        (ORDERED, child(order_key="other")),
        (ORDERED, child("elsewhere", order_key="k")),
        (job_row(id=9, concurrency_key="k"), child(concurrency_key="k")),
    ],
)
def test_a_child_is_linked_to_its_parent(parent, new):
    assert unwrap(steps.check_children(parent, new, 100_000)) == new._replace(parent_id=9)


@pytest.mark.parametrize(
    ("new", "count", "message"),
    [
        (child(), 100_001, "at most 100,000 children"),
        (child(unique_key="u"), 1, "cannot have a unique_key"),
        (child(debounce_key="d", delay=1), 1, "or a debounce_key"),
        (child(order_key="k"), 1, "its parent's order_key"),
    ],
)
def test_children_that_could_not_be_joined_are_refused(new, count, message):
    with pytest.raises(Misuse, match=message):
        unwrap(steps.check_children(ORDERED, new, count))


@pytest.mark.parametrize(
    ("outcomes", "error"),
    [([["7", None]], None), ([["7", None], [None, "{}"], [None, "{}"]], "2 of its children did not succeed")],
)
def test_a_join_shows_how_many_children_failed(outcomes, error):
    assert steps.view(CHARGE._replace(kind="join", result=json.dumps(outcomes))).error == error


def test_a_recorded_failure_is_raised_with_its_text():
    assert steps.failure(CHARGE._replace(error="declined")).error == "declined"
