"""From how a handler ended to what becomes of its job or event."""

import pytest

from alkstore import CodecError, Fail, InvalidArgument, Snooze
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs.envelope import envelope, open_envelope
from alkstore_domain.jobs.options import TASK_DEFAULTS
from alkstore_domain.jobs.transitions import DeleteJob
from alkstore_domain.units import DAY, SECOND
from alkstore_domain.worker.outcomes import HandlerResult, consumer_delay
from tests.domain.rows import job_row


def concluded(ending, **fields):
    return unwrap(conclude(job_row(**{"claimed_at": 0, "done_retention": DAY, **fields}), "send", ending, 0.5))


def test_an_envelope_opens_to_what_was_put_in():
    assert unwrap(open_envelope(envelope("send", {"to": 1}))) == ("send", {"to": 1})
    assert unwrap(open_envelope({"task": "send", "added later": 1})) == ("send", {})


@pytest.mark.parametrize("payload", [None, "send", [], {}, {"task": 1}, {"task": "send", "kwargs": []}])
def test_any_other_payload_is_not_a_task(payload):
    with pytest.raises(CodecError):
        unwrap(open_envelope(payload))


@pytest.mark.parametrize(
    ("ending", "phase", "attempts", "on_the_last_attempt", "error"),
    [
        (HandlerResult("returned"), "done", 1, "done", None),
        (HandlerResult("raised", error=Snooze(5)), "scheduled", 0, "scheduled", None),
        (HandlerResult("raised", error=Snooze(0)), "ready", 0, "ready", None),
        (HandlerResult("raised", error=Fail("no")), "dead", 1, "dead", "no"),
        (HandlerResult("raised", error=SystemExit(3)), "scheduled", 1, "dead", "SystemExit: 3"),
        (HandlerResult("unusable", error=CodecError("bad")), "dead", 1, "dead", "bad"),
        (HandlerResult("timed out"), "scheduled", 1, "dead", "timed out"),
        (HandlerResult("stopped"), "ready", 0, "ready", None),
    ],
)
def test_each_ending_has_its_outcome(ending, phase, attempts, on_the_last_attempt, error):
    outcome = concluded(ending)
    assert (outcome.phase, outcome.attempts, outcome.error and outcome.error.strip()) == (phase, attempts, error)
    assert concluded(ending, max_attempts=1).phase == on_the_last_attempt


def test_a_result_is_kept_only_if_done_jobs_are():
    assert concluded(HandlerResult("returned", "42")).result == "42"
    assert isinstance(concluded(HandlerResult("returned", "42"), done_retention=0), DeleteJob)


def test_an_unknown_task_waits_for_exactly_a_day_from_when_it_was_first_due():
    waiting = concluded(HandlerResult("unknown"), first_run_at=5, claimed_at=DAY + 4, max_attempts=1)
    assert (waiting.phase, waiting.attempts, waiting.delay) == ("scheduled", 0, 30 * SECOND)
    assert concluded(HandlerResult("unknown"), first_run_at=5, claimed_at=DAY + 5).phase == "dead"


def test_a_bad_snooze_is_refused_where_it_is_raised():
    with pytest.raises(InvalidArgument):
        Snooze("soon")


def test_a_consumer_moves_on_only_after_a_return_or_fail():
    assert consumer_delay(HandlerResult("returned"), 3, 0.5) is None
    assert consumer_delay(HandlerResult("raised", error=Fail()), 3, 0.5) is None
    assert consumer_delay(HandlerResult("raised", error=Snooze(7)), 3, 0.5) == 7 * SECOND
    assert consumer_delay(HandlerResult("stopped"), 0, 0.5) > 0


def test_a_consumers_backoff_is_a_jobs_and_never_gives_up():
    ending = HandlerResult("raised", error=KeyError())
    delays = [consumer_delay(ending, failures, 0.5) for failures in [0, 1, 10**6]]
    assert delays[:2] == [concluded(ending, attempts=attempts).delay for attempts in [1, 2]]
    assert 0 < delays[0] < delays[1] < delays[2]


def test_a_task_has_a_short_lease_and_keeps_its_result_for_a_day():
    assert TASK_DEFAULTS == (3, 30 * SECOND, 5 * SECOND, None, DAY)
