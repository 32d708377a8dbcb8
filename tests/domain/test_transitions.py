"""The job state machine. Each test gives a stored job to a transition, and reads the row that results."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alkstore_domain.errors import DatabaseError, error_text
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.history import Reason, read_history
from alkstore_domain.jobs.job import NO_TOKEN, STATE_OF, JobState, Wait
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease
from alkstore_domain.monitoring.records import attempt_outcome
from alkstore_domain.units import SECOND
from tests.domain.rows import job_row

NOW = 100 * SECOND
# On the first of its three attempts, and on the last.
FIRST = job_row(
    claimed_at=5, claim_expires_at=6, worker_id="w", last_error="earlier", done_retention=4, dead_retention=9
)
LAST = FIRST._replace(attempts=3)

UNCLAIMED = {"token": NO_TOKEN, "claim_expires_at": None}
PENDING = UNCLAIMED | {"claimed_at": None, "worker_id": None}
ENDED = UNCLAIMED | {"ended_at": NOW}


def case(name, job, decide, reason, counted_as, **changes):
    """`changes` are the fields that change, and a new error brings its reason. `counted_as` is the metrics' outcome."""
    common = ENDED if changes["phase"] in ("done", "dead") else PENDING
    if "last_error" in changes:
        changes["reason"] = reason
    return pytest.param(job, decide, reason, counted_as, common | changes, id=name)


def retry(delay):
    return partial(transitions.retry, error="no", delay=delay, draw=0.5)


@pytest.mark.parametrize(
    ("job", "decide", "reason", "counted_as", "changes"),
    [
        case("ack", FIRST, partial(transitions.ack, result="1"), Reason.DONE, "done", phase="done", result="1"),
        case(
            "retry after the backoff",
            FIRST,
            retry(None),
            Reason.FAILED,
            "retried",
            phase="scheduled",
            run_at=NOW + 3_750_000,
            last_error="no",
        ),
        case(
            "retry after a delay",
            FIRST,
            retry(1),
            Reason.FAILED,
            "retried",
            phase="scheduled",
            run_at=NOW + 1,
            last_error="no",
        ),
        case("retry now", FIRST, retry(0), Reason.FAILED, "retried", phase="ready", run_at=NOW, last_error="no"),
        case(
            "retry overdue", FIRST, retry(-1), Reason.FAILED, "retried", phase="ready", run_at=NOW - 1, last_error="no"
        ),
        case("retry of the last attempt", LAST, retry(1), Reason.FAILED, "dead", phase="dead", last_error="no"),
        case(
            "fail", FIRST, partial(transitions.fail, error="no"), Reason.FAILED, "dead", phase="dead", last_error="no"
        ),
        case("release", LAST, transitions.release, Reason.RELEASED, None, phase="ready", attempts=2, run_at=NOW),
        case(
            "release with a delay and a note",
            LAST,
            partial(transitions.release, delay=2, note="later"),
            Reason.RELEASED,
            None,
            phase="scheduled",
            attempts=2,
            run_at=NOW + 2,
            last_error="later",
        ),
        case(
            "unclaim keeps the job's place", LAST, transitions.unclaim, Reason.RELEASED, None, phase="ready", attempts=2
        ),
        case(
            "rescue keeps the job's place",
            FIRST,
            transitions.rescue,
            Reason.LEASE_EXPIRED,
            "retried",
            phase="ready",
            last_error="claim expired",
        ),
        case(
            "rescue of the last attempt",
            LAST,
            transitions.rescue,
            Reason.LEASE_EXPIRED,
            "dead",
            phase="dead",
            last_error="claim expired",
        ),
        case("expire", FIRST, transitions.expire, Reason.EXPIRED, "dead", phase="dead", last_error="expired"),
    ],
)
def test_a_transition_has_its_reason_and_changes_only_its_fields(job, decide, reason, counted_as, changes):
    transition = decide(job)
    assert (transition.job, transition.reason, attempt_outcome(transition)) == (job, reason, counted_as)
    assert transition.apply(job, NOW) == job._replace(**changes)


def test_only_an_attempt_that_is_used_up_enters_the_history():
    def numbers(transition):
        return [attempt.number for attempt in read_history(transition.with_history(NOW).history)]

    failures = transitions.fail(LAST, "no"), retry(0)(LAST), retry(0)(FIRST), transitions.rescue(FIRST)
    assert list(map(numbers, failures)) == [[3], [3], [1], [1]]
    expired = transitions.expire(FIRST._replace(phase="ready"))
    others = transitions.ack(FIRST), transitions.release(FIRST, note="later"), transitions.unclaim(FIRST), expired
    assert list(map(numbers, others)) == [[]] * 4


def test_an_attempt_that_never_ran_leaves_the_reason_and_the_error_type():
    job = FIRST._replace(reason="lease_expired", error_type="builtins.KeyError")
    unclaimed, snoozed = (decide(job).apply(job, NOW) for decide in (transitions.unclaim, transitions.release))
    assert (unclaimed.reason, unclaimed.error_type) == ("lease_expired", "builtins.KeyError")
    assert (snoozed.reason, snoozed.error_type) == (None, "builtins.KeyError")


def test_an_ack_deletes_a_job_that_is_not_to_be_kept():
    job = FIRST._replace(done_retention=0)
    assert transitions.ack(job, "1") == DeleteJob(job, Reason.DONE, "1")


def test_a_job_that_ends_is_kept_for_its_own_retention():
    decided = transitions.ack(FIRST), transitions.fail(FIRST, "no"), transitions.release(FIRST)
    assert [transition.keep_for for transition in decided] == [4, 9, None]


def test_a_heartbeat_extends_by_the_visibility_timeout_unless_told_otherwise():
    assert transitions.heartbeat(FIRST) == ExtendLease(FIRST, 300 * SECOND)
    assert transitions.heartbeat(FIRST, 2) == ExtendLease(FIRST, 2)


def test_a_rescued_job_can_be_told_from_one_that_failed():
    assert transitions.was_rescued(transitions.rescue(FIRST).apply(FIRST, NOW))
    assert not transitions.was_rescued(retry(0)(FIRST).apply(FIRST, NOW))


def test_a_refused_write_makes_the_job_dead_with_a_short_ascii_cause():
    dead = transitions.refused(FIRST, DatabaseError("é" + "x" * 1000))
    assert (dead.phase, dead.reason) == ("dead", Reason.FAILED)
    assert dead.error == "the job ran, but the database refused its outcome: \\xe9" + "x" * 496


@pytest.mark.parametrize("phase", STATE_OF)
def test_cancel_deletes_any_job_that_has_not_ended(phase):
    job = job_row(phase=phase)
    assert transitions.cancel(job, NOW) == (None if phase in ("done", "dead") else DeleteJob(job, Reason.CANCELLED))


@pytest.mark.parametrize(
    ("state", "phases"),
    [
        (JobState.PENDING, ["ready", "scheduled", "parked"]),
        (JobState.PROCESSING, ["processing"]),
        (JobState.DONE, ["done"]),
        (JobState.DEAD, ["dead"]),
    ],
)
def test_purge_deletes_the_jobs_in_one_state(state, phases):
    edits = [transitions.purge(state, job_row(phase=phase), NOW) for phase in STATE_OF]
    assert list(filter(None, edits)) == [DeleteJob(job_row(phase=phase), Reason.CANCELLED) for phase in phases]


def test_requeue_starts_a_dead_job_afresh_but_keeps_its_error():
    dead = transitions.fail(LAST, "no").apply(LAST._replace(expires_at=50), 60)
    fresh = LAST._replace(**PENDING, phase="ready", attempts=0, run_at=NOW, first_run_at=NOW, last_error="no")
    assert transitions.requeue(dead, NOW) == fresh


@pytest.mark.parametrize("phase", [phase for phase in STATE_OF if phase != "dead"])
def test_requeue_leaves_any_other_job_alone(phase):
    assert transitions.requeue(job_row(phase=phase), NOW) is None


@pytest.mark.parametrize(
    ("key", "before", "after", "needed"),
    [
        ("u", "dead", "ready", True),
        (None, "dead", "ready", False),
        ("u", "ready", "ready", False),
        ("u", "dead", "dead", False),
    ],
)
def test_only_an_edit_that_revives_a_job_needs_its_unique_key(key, before, after, needed):
    job = job_row(phase=before, unique_key=key)
    assert transitions.needs_unique_key(job, job._replace(phase=after)) is needed
    assert not transitions.needs_unique_key(job, DeleteJob(job, Reason.CANCELLED))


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
    stored = error_text(text * repeats)
    assert "\0" not in stored
    assert len(stored.encode()) <= 16 * 1024


WAITING = transitions.suspend(FIRST, Wait("receive", "go", 7)).apply(FIRST, NOW)


@pytest.mark.parametrize("job", [FIRST, LAST])
def test_a_wait_schedules_the_job_for_its_deadline_and_uses_no_attempt(job):
    suspended = transitions.suspend(job, Wait("receive", "go", 7))
    changes = {
        "phase": "scheduled",
        "attempts": job.attempts - 1,
        "run_at": NOW + 7,
        "waiting_for": '["receive", "go"]',
    }
    assert suspended.reason is Reason.WAITING
    assert suspended.with_history(NOW).apply(job, NOW) == job._replace(**PENDING | changes)


def test_a_woken_job_is_due_from_when_it_was_enqueued():
    job = WAITING._replace(created_at=3)
    assert transitions.wake(job, NOW) == job._replace(phase="ready", run_at=3, first_run_at=NOW, waiting_for=None)
    assert transitions.wake(job._replace(fair_key="f"), NOW).phase == "parked"


def test_a_woken_job_is_ready_even_if_the_clock_has_gone_back():
    woken = transitions.wake(WAITING._replace(created_at=NOW + 1), NOW)
    assert (woken.phase, woken.run_at) == ("ready", NOW)


def test_a_waiting_job_that_expires_waits_no_more():
    assert transitions.expire(WAITING).apply(WAITING, NOW).waiting_for is None


def test_run_now_takes_a_delayed_job_but_not_a_waiting_one():
    delayed = WAITING._replace(waiting_for=None)
    assert transitions.run_now(delayed, NOW) == delayed._replace(phase="ready", run_at=NOW)
    for job in (WAITING, delayed._replace(run_at=NOW), delayed._replace(phase="dead")):
        assert transitions.run_now(job, NOW) is None


@pytest.mark.parametrize(("given", "stored", "kept"), [("2", "1", "2"), (None, "1", "1"), ("2", None, "2")])
def test_a_transition_stores_the_holders_latest_progress(given, stored, kept):
    assert transitions.ack(FIRST._replace(progress=given)).apply(FIRST._replace(progress=stored), NOW).progress == kept


@pytest.mark.parametrize("phase", STATE_OF)
def test_a_rerun_takes_a_done_job_as_a_requeue_takes_a_dead_one(phase):
    requeued = transitions.requeue(LAST._replace(phase="dead"), NOW)
    assert transitions.rerun(LAST._replace(phase=phase), NOW) == (requeued if phase in ("done", "dead") else None)


@pytest.mark.parametrize(
    ("fields", "blocked", "phase"),
    [
        ({"phase": "dead", "sequence_key": "k", "halts": True}, False, "ready"),
        ({"phase": "done", "sequence_key": "k", "halts": True}, True, "parked"),
        ({"phase": "dead", "sequence_key": "k", "halts": False}, True, "parked"),
        ({"phase": "dead"}, None, "ready"),
    ],
)
def test_a_rerun_waits_its_turn_again_unless_it_had_halted_its_key(fields, blocked, phase):
    again = transitions.rerun(job_row(blocked=False, **fields), NOW)
    assert (again.blocked, again.phase) == (blocked, phase)


def test_a_failure_stores_its_errors_type_and_adds_to_the_history():
    job = FIRST._replace(error_type="builtins.OSError")
    failed = transitions.fail(job, KeyError("no")).with_history(NOW).apply(job, NOW)
    assert failed.error_type == "builtins.KeyError"
    assert [attempt.error_type for attempt in read_history(failed.history)] == ["builtins.KeyError"]
    assert transitions.fail(job, "no", raised=ValueError()).error_type == "builtins.ValueError"


def test_an_ack_fails_no_attempt_and_keeps_the_history():
    job = FIRST._replace(history="[]")
    assert not transitions.ack(job).fails_attempt
    assert transitions.ack(job).apply(job, NOW).history == "[]"


def test_retry_delays_are_taken_in_turn_and_the_last_repeats():
    jobs = (job_row(retry_delays="[5, 7, 9]", attempts=attempts) for attempts in range(1, 6))
    assert [transitions.retry_delay(job, 0.5) for job in jobs] == [5, 7, 9, 9, 9]


@pytest.mark.parametrize(
    "field", ["concurrency_key", "sequence_key", "fair_key", "parent_id", "is_workflow", "progress"]
)
def test_an_ack_is_simple_only_if_it_concerns_nothing_but_its_own_job(field):
    simple = transitions.ack(job_row())
    assert transitions.are_simple_acks([simple, simple])
    assert not transitions.are_simple_acks([simple, transitions.ack(job_row(**{field: "1"}))])
    assert not transitions.are_simple_acks([transitions.fail(job_row(), "no")])
