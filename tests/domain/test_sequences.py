import pytest

from alkstore_domain.jobs.options import NewJob, When
from alkstore_domain.limits import sequences
from tests.domain.rows import job_row


def waiting(**fields):
    return job_row(**{"phase": "parked", "sequence_key": "k", "blocked": True, "attempts": 0, "token": 0} | fields)


@pytest.mark.parametrize(
    ("fields", "is_member"),
    [
        ({}, True),
        ({"sequence_key": None}, False),
        ({"phase": "done", "halts": True}, False),
        ({"phase": "dead", "halts": False}, False),
        ({"phase": "dead", "halts": True}, True),
    ],
)
def test_a_sequence_holds_its_live_jobs_and_the_dead_ones_that_halt_it(fields, is_member):
    assert sequences.is_member(waiting(**fields)) is is_member


def test_the_holder_comes_first_and_then_the_others_by_id():
    jobs = [waiting(id=2), waiting(id=3, blocked=False), waiting(id=1)]
    assert [job.id for job in sorted(jobs, key=sequences.position)] == [3, 1, 2]


def test_only_a_blocked_pending_job_with_no_slot_taken_may_start():
    assert sequences.may_start(waiting(), 0)
    assert not sequences.may_start(waiting(), 1)
    assert not sequences.may_start(waiting(blocked=False), 0)
    assert not sequences.may_start(waiting(phase="dead"), 0)


@pytest.mark.parametrize(
    ("run_at", "fair_key", "phase"),
    [(9, None, "ready"), (10, None, "ready"), (11, None, "scheduled"), (10, "a", "parked")],
)
def test_an_unblocked_job_goes_where_a_new_one_would(run_at, fair_key, phase):
    job = sequences.unblocked(waiting(run_at=run_at, fair_key=fair_key), 10)
    assert (job.blocked, job.phase) == (False, phase)


@pytest.mark.parametrize(("max_delay", "run_at"), [(None, 130), (200, 130), (70, 120)])
def test_a_debounced_job_takes_the_new_payload_and_is_put_off_up_to_its_max_delay(max_delay, run_at):
    new = NewJob("q", When(30, from_now=True), max_delay=max_delay, meta="{}", payload="2")
    job = sequences.debounced(waiting(created_at=50, expires_at=60), new, 100)
    assert (job.payload, job.meta, job.run_at, job.first_run_at, job.expires_at) == ("2", "{}", run_at, run_at, None)


def test_a_debounced_jobs_expiry_counts_from_the_last_enqueue():
    assert sequences.debounced(waiting(), NewJob("q", expires_in=7), 100).expires_at == 107


@pytest.mark.parametrize("last", [waiting(phase="processing", attempts=1, claimed_at=0), waiting(task="other")])
def test_a_job_that_has_started_or_is_another_tasks_absorbs_nothing(last):
    assert sequences.debounced(last, NewJob("q"), 100) is None
