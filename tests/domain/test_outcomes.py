"""From how a handler ended to what becomes of its job or event."""

import json

import pytest

from alkstore import AlkstoreError, CodecError, Fail, InvalidArgument, JobFailed, Retry, Snooze, StepFailed, Timeout
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Misuse
from alkstore_domain.jobs.envelope import envelope, open_envelope, task_of
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import Wait
from alkstore_domain.jobs.transitions import DeleteJob
from alkstore_domain.units import DAY, SECOND
from alkstore_domain.worker.outcomes import HandlerResult, consumer_delay, failure, for_delivery, for_task
from tests.domain.rows import job_row


def transition_for(ended, **fields):
    return for_task(job_row(**{"claimed_at": 0, "done_retention": DAY, **fields}), "send", ended, 0.5)


def test_an_envelope_opens_to_what_was_put_in():
    assert unwrap(open_envelope(json.dumps(envelope("send", {"to": 1})))) == ("send", {"to": 1})
    assert unwrap(open_envelope(json.dumps({"task": "send", "added later": 1}))) == ("send", {})


@pytest.mark.parametrize("payload", [None, "send", [], {}, {"task": 1}, {"task": "send", "kwargs": []}])
def test_any_other_payload_is_not_a_task(payload):
    with pytest.raises(CodecError):
        unwrap(open_envelope(json.dumps(payload)))


def test_a_tasks_name_is_read_from_the_whole_of_its_payload():
    assert task_of('{"kwargs":{},"task":"say \\"hi\\""}') == 'say "hi"'
    assert task_of('{"task":"send","kwargs":{"cut sh') is None
    assert task_of('{"task":"buy milk"}') is None
    assert task_of('["task"]') is None


def raised(error):
    return HandlerResult("raised", error=error)


@pytest.mark.parametrize(
    ("ended", "reason", "phase", "attempts", "on_the_last_attempt", "error"),
    [
        pytest.param(HandlerResult("returned"), Reason.DONE, "done", 1, "done", None, id="returned"),
        pytest.param(raised(Snooze(5)), Reason.RELEASED, "scheduled", 0, "scheduled", None, id="snoozed"),
        pytest.param(raised(Snooze(0)), Reason.RELEASED, "ready", 0, "ready", None, id="snoozed for no time"),
        pytest.param(raised(Fail("no")), Reason.FAILED, "dead", 1, "dead", "no", id="raised Fail"),
        pytest.param(raised(SystemExit(3)), Reason.FAILED, "scheduled", 1, "dead", "SystemExit: 3", id="raised"),
        pytest.param(
            HandlerResult("invalid", error=CodecError("bad")), Reason.FAILED, "dead", 1, "dead", "bad", id="invalid"
        ),
        pytest.param(HandlerResult("timed out"), Reason.TIMED_OUT, "scheduled", 1, "dead", "timed out", id="timed out"),
        pytest.param(HandlerResult("interrupted"), Reason.RELEASED, "ready", 0, "ready", None, id="interrupted"),
    ],
)
def test_each_result_has_its_transition(ended, reason, phase, attempts, on_the_last_attempt, error):
    decided = transition_for(ended)
    assert (decided.reason, decided.phase, decided.attempts, decided.error) == (reason, phase, attempts, error)
    assert transition_for(ended, max_attempts=1).phase == on_the_last_attempt


def test_an_error_that_is_not_ours_keeps_its_traceback():
    fail = Fail("no")
    fail.__cause__ = KeyError("why")
    assert "KeyError: 'why'" in transition_for(raised(fail)).error
    assert transition_for(HandlerResult("invalid", error=KeyError("why"))).error == "KeyError: 'why'"


def test_a_snooze_whose_delay_was_spoiled_later_fails_the_job():
    snooze = Snooze(1)
    snooze.delay = "soon"
    assert transition_for(raised(snooze)).phase == "dead"


@pytest.mark.parametrize("error", [KeyError(), Snooze(5), Fail()], ids=repr)
def test_in_an_outbox_any_exception_uses_an_attempt_and_retries(error):
    retried = for_delivery(job_row(), raised(error), 0.5)
    assert (retried.reason, retried.phase, retried.attempts) == (Reason.FAILED, "scheduled", 1)
    assert for_delivery(job_row(), HandlerResult("returned"), 0.5).reason is Reason.DONE


def test_a_result_is_kept_only_if_done_jobs_are():
    assert transition_for(HandlerResult("returned", "42")).result == "42"
    assert isinstance(transition_for(HandlerResult("returned", "42"), done_retention=0), DeleteJob)


def test_an_unknown_task_waits_for_exactly_a_day_from_when_it_was_first_due():
    waiting = transition_for(HandlerResult("unknown task"), first_run_at=5, claimed_at=DAY + 4, max_attempts=1)
    assert (waiting.phase, waiting.attempts, waiting.delay) == ("scheduled", 0, 30 * SECOND)
    abandoned = transition_for(HandlerResult("unknown task"), first_run_at=5, claimed_at=DAY + 5)
    assert abandoned.phase == "dead"
    assert waiting.reason is abandoned.reason is Reason.UNKNOWN_TASK


def test_a_bad_snooze_is_refused_where_it_is_raised():
    with pytest.raises(InvalidArgument):
        Snooze("soon")


def test_a_consumer_moves_on_only_after_a_return_or_fail():
    assert consumer_delay(HandlerResult("returned"), 3, 0.5) is None
    assert consumer_delay(HandlerResult("raised", error=Fail()), 3, 0.5) is None
    assert consumer_delay(HandlerResult("raised", error=Snooze(7)), 3, 0.5) == 7 * SECOND
    assert consumer_delay(HandlerResult("interrupted"), 0, 0.5) > 0


def test_a_consumers_backoff_is_a_jobs_and_never_gives_up():
    ended = HandlerResult("raised", error=KeyError())
    delays = [consumer_delay(ended, failures, 0.5) for failures in [0, 1, 10**6]]
    assert delays[:2] == [transition_for(ended, attempts=attempts).delay for attempts in [1, 2]]
    assert 0 < delays[0] < delays[1] < delays[2]


@pytest.mark.parametrize(("error", "phase"), [(OSError(), "scheduled"), (Retry(1), "scheduled"), (KeyError(), "dead")])
def test_with_retry_on_any_other_exception_kills_the_job(error, phase):
    assert for_task(job_row(), "send", raised(error), 0.5, (OSError,)).phase == phase


def test_retry_chooses_the_delay_and_uses_the_attempt():
    decided = transition_for(raised(Retry(7)))
    assert (decided.delay, decided.attempts) == (7 * SECOND, 1)


def test_a_task_with_other_parameters_says_how_they_differ():
    assert transition_for(HandlerResult("unknown task")).error.startswith("unknown task 'send': ")
    assert "'send' (no 'to'): " in transition_for(HandlerResult("unknown task", error=CodecError("no 'to'"))).error


def test_an_interrupted_delivery_uses_no_attempt():
    assert for_delivery(job_row(), HandlerResult("interrupted"), 0.5).attempts == 0


def test_only_a_failed_attempt_has_an_exception_to_report():
    def reported(ended, **fields):
        return failure(ended, transition_for(ended, **fields))

    error = KeyError()
    assert reported(raised(error)) is error
    assert type(reported(HandlerResult("timed out"))) is Timeout
    assert type(reported(HandlerResult("unknown task"), claimed_at=DAY)) is AlkstoreError
    assert reported(raised(Snooze(1))) is None
    assert reported(HandlerResult("returned"), done_retention=0) is None


def test_a_wait_suspends_the_job_even_on_its_last_attempt():
    wait = Wait("sleep", "nap", 5)
    decided = transition_for(HandlerResult("waiting", wait=wait), max_attempts=1)
    assert (decided.reason, decided.phase, decided.attempts, decided.wait) == (Reason.WAITING, "scheduled", 0, wait)


def failed_child(step_number):
    error = JobFailed(job_row(phase="dead"))
    error.step_number = step_number
    return error


def caused(error, cause):
    error.__cause__ = cause
    return error


FAILED_STEP = StepFailed("charge", None, "no", 4)


@pytest.mark.parametrize(
    ("error", "phase", "fatal_step"),
    [
        pytest.param(FAILED_STEP, "dead", 4, id="a step's failure"),
        pytest.param(failed_child(5), "dead", 5, id="a join's failure"),
        pytest.param(caused(Fail(), FAILED_STEP), "dead", 4, id="Fail from a step's failure"),
        pytest.param(Misuse("no"), "dead", None, id="misuse"),
        pytest.param(
            ExceptionGroup("", [KeyError(), ExceptionGroup("", [Misuse("no")])]), "dead", None, id="in a group"
        ),
        pytest.param(ExceptionGroup("", [KeyError()]), "scheduled", None, id="a group of other errors"),
        pytest.param(failed_child(None), "scheduled", None, id="another job's failure"),
        pytest.param(caused(KeyError(), OSError()), "scheduled", None, id="any other error"),
    ],
)
def test_an_error_that_each_replay_would_raise_kills_the_job_at_once(error, phase, fatal_step):
    decided = transition_for(raised(error))
    assert (decided.phase, decided.fatal_step) == (phase, fatal_step)
