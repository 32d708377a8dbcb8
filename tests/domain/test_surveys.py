"""When a worker with several queues polls the idle ones, and what it does with the answer."""

import pytest

from alkstore_domain.polling import MAX_POLL_S, PollBackoff
from alkstore_domain.worker import fetch_policy
from alkstore_domain.worker.fetch_policy import Findings, NextAction
from tests.domain.test_claim import IDLE, OPENS_IN_7
from tests.domain.test_fetch_policy import JOB, NOW, RESCUED, after_claiming, after_finding_nothing, next_action


def surveyed(state=None, due_in_s=None, first_poll_s=MAX_POLL_S, **found):
    state = state or fetch_policy.initial("cabd", first_poll_s)
    return fetch_policy.after_survey(state, Findings(**found), due_in_s, NOW)


def turns(state):
    return "".join(poll.queue for poll in state.queues)


def test_a_new_worker_surveys_once_it_has_a_free_slot():
    state = fetch_policy.initial("ab", 0.01)
    assert next_action(state, now=0.0, free=1, finished=1) == NextAction("survey")
    assert next_action(state, free=0) == NextAction("wait", wait_s=MAX_POLL_S)


def test_only_queues_with_work_take_turns_and_in_the_order_given():
    state = surveyed(due=["a", "c"])
    assert turns(state) == "ca"
    assert next_action(state).fetch.n == 5
    assert turns(after_finding_nothing(state)) == "a"


def test_a_queue_that_is_blocked_or_has_rescued_jobs_is_not_idle():
    assert turns(after_finding_nothing(surveyed(blocked=["a"]), 0.5, blocked=True)) == "a"
    assert turns(after_finding_nothing(after_claiming(surveyed(due=["a"]), RESCUED, RESCUED))) == "a"


def test_a_survey_makes_a_blocked_queue_due_once_it_has_work():
    state = after_finding_nothing(surveyed(blocked=["a"]), 0.5, blocked=True)
    assert fetch_policy.due_queues(surveyed(state, blocked=["a"]), NOW) == set()
    assert fetch_policy.due_queues(surveyed(state, due=["a"]), NOW) == {"a"}


def test_the_next_survey_is_when_a_job_falls_due():
    assert next_action(surveyed()).wait_s == MAX_POLL_S
    assert next_action(surveyed(due_in_s=0.25)).wait_s == 0.25
    assert next_action(after_finding_nothing(surveyed(due=["a"]), 0.25)).wait_s == 0.25


def test_surveys_take_over_the_quick_polls_that_follow_a_wakeup():
    state = surveyed(first_poll_s=0.01)
    for _ in range(10):
        state = surveyed(state)
    state = after_finding_nothing(fetch_policy.after_wakeup(state, "a"))
    assert [next_action(each).wait_s for each in (state, surveyed(state))] == pytest.approx([0.01, 0.03])


def test_a_wakeup_that_names_its_queue_needs_no_survey():
    fetch = next_action(fetch_policy.after_wakeup(surveyed(), "b")).fetch
    assert (fetch.poll.queue, fetch.poll.expect_work, fetch.n) == ("b", True, 10)


@pytest.mark.parametrize(("read", "pause_s"), [(1, 0.0001), (1000, 0.1), (10**6, MAX_POLL_S)])
def test_the_pause_between_surveys_grows_with_their_cost(read, pause_s):
    state = fetch_policy.after_wakeup(surveyed(read=read), None)
    assert next_action(state).wait_s == pytest.approx(pause_s)
    assert next_action(state, now=NOW + pause_s).kind == "survey"


def test_beside_a_backlog_wakeups_cause_a_survey_only_every_10_ms():
    state = fetch_policy.after_wakeup(surveyed(due=["a"]), None)
    assert [next_action(state, now=NOW + s).kind for s in (0, 0.009, 0.011)] == ["work", "work", "survey"]


def test_a_queue_that_was_idle_goes_before_a_backlog_but_cannot_starve_it():
    state = fetch_policy.after_wakeup(after_claiming(surveyed(due=["a"]), JOB), "b")
    assert turns(state) == "ba"
    assert turns(surveyed(after_finding_nothing(state), due=["b", "c"])) == "acb"


def test_a_survey_that_failed_lets_other_work_go_first_once():
    state = fetch_policy.after_failed_survey(fetch_policy.initial("ab", 0.01))
    assert next_action(state).kind == "survey"
    assert next_action(state, finished=1).kind == "work"
    assert next_action(fetch_policy.after_wakeup(state, "a")).kind == "work"
    assert next_action(fetch_policy.after_written(state, ()), finished=1).kind == "survey"


def test_a_burst_ends_only_after_a_second_survey():
    state = surveyed(read=1000)
    assert next_action(state, may_exit=True).kind == "confirm idle"
    state = fetch_policy.confirm_idle(state)
    assert next_action(state, may_exit=True).kind == "survey"
    assert next_action(surveyed(state), may_exit=True).kind == "exit"


def test_findings_tell_due_queues_from_blocked_delayed_and_empty_ones():
    ready = IDLE._replace(has_ready=True)
    snapshots = {
        "empty": IDLE,
        "ready": ready,
        "throttled": ready._replace(control=OPENS_IN_7),
        "delayed": IDLE._replace(next_run_at=IDLE.now + 50),
    }
    assert Findings.of(snapshots, 4) == Findings(due=["ready"], blocked=["throttled"], due_in=7, read=4)


def test_a_survey_that_read_no_queue_needs_no_pause():
    assert surveyed().survey.paused_until == NOW


def test_only_a_due_queue_is_expected_to_have_work():
    assert [poll.expect_work for poll in surveyed(due=["a"], blocked=["b"]).queues] == [True, False]


def test_a_queue_that_goes_idle_never_makes_surveys_later_or_rarer():
    state = fetch_policy.after_wakeup(surveyed(due_in_s=0.25), "a")
    state = state._replace(survey=state.survey._replace(backoff=PollBackoff(0.5)))
    assert after_finding_nothing(state).survey == state.survey


def test_a_survey_that_comes_before_an_idle_queues_poll_keeps_that_polls_interval():
    state = fetch_policy.after_wakeup(surveyed(due_in_s=0.001, first_poll_s=0.01), "a")
    assert after_finding_nothing(state).survey.backoff == PollBackoff(0.01)


def test_a_worker_with_one_queue_has_no_survey_to_bring_forward():
    state = fetch_policy.initial("a", 0.01)
    assert fetch_policy.without_wakeups(state) == state


def test_a_queue_that_was_idle_goes_just_before_the_last_one_served():
    assert turns(fetch_policy.after_wakeup(after_claiming(surveyed(due=["c", "a"]), JOB), "b")) == "abc"
