"""When the supervisor kills a process, and what it does once one has exited."""

import math

import pytest

from alkstore_domain.errors import AlkstoreError
from alkstore_domain.worker import supervision
from alkstore_domain.worker.supervision import JobEnded, JobStarted, ProcessState, WorkerStatus
from tests.domain.rows import job_row

QUICK, SLOW = job_row(id=1), job_row(id=2)
FAILURE = AlkstoreError("cannot import the app")
HEALTHY = WorkerStatus(is_healthy=True, running=2, totals={("q", "done"): 3})


def told(*messages, at=100.0, state=None):
    state = state or ProcessState()
    for message in messages:
        state = supervision.after_message(state, message, at)
    return state


def test_a_process_says_when_it_is_ready_and_when_it_has_finished():
    states = told(), told("ready"), told("ready", "finished")
    assert [(state.is_ready, state.has_finished) for state in states] == [(False, False), (True, False), (True, True)]
    assert {state.exit_by for state in states} == {math.inf}


def test_a_process_that_is_exiting_or_has_failed_gets_a_deadline_that_no_error_postpones():
    assert told("exiting").exit_by == told(FAILURE).exit_by == 105
    failed_later = told(FAILURE, at=103, state=told("exiting"))
    assert (failed_later.failure, failed_later.exit_by) == (FAILURE, 105)


@pytest.mark.parametrize(("now", "jobs"), [(100.9, []), (101, [QUICK]), (105, [QUICK, SLOW])])
def test_a_job_times_out_at_its_limit(now, jobs):
    assert supervision.timed_out(told(JobStarted(QUICK, 1), JobStarted(SLOW, 5)), now) == jobs


def test_a_job_that_has_ended_does_not_time_out_but_another_claim_on_it_does():
    again = QUICK._replace(token=8)
    state = told(JobStarted(QUICK, 1), JobStarted(again, 1), JobEnded(QUICK.claim_key), JobEnded(SLOW.claim_key))
    assert supervision.timed_out(state, 200) == [again]


@pytest.mark.parametrize(("grace_s", "stuck_at"), [(30, 131), (0, 101.5)])
def test_a_job_is_stuck_once_the_grace_or_half_a_second_has_passed_too(grace_s, stuck_at):
    state = told(JobStarted(QUICK, 1))
    assert supervision.stuck(state, grace_s, stuck_at - 0.01) == []
    assert supervision.stuck(state, grace_s, stuck_at) == [QUICK]


@pytest.mark.parametrize(
    ("messages", "exit_code", "situation", "expected"),
    [
        pytest.param([], 1, ["any_was_ready"], "replace", id="a crash"),
        pytest.param([FAILURE], 1, ["any_was_ready"], "replace", id="a failure, where another process has started"),
        pytest.param([], 1, ["stopping"], "retire", id="any exit during a stop"),
        pytest.param(["finished"], 0, ["burst", "any_was_ready"], "retire", id="the end of a burst"),
        pytest.param([], 0, ["burst", "any_was_ready"], "replace", id="a handler exits during a burst"),
        pytest.param(["finished"], 0, ["any_was_ready"], "replace", id="only this process was told to stop"),
        pytest.param([], 0, [], "abort", id="an exit before any start"),
        pytest.param([FAILURE], -9, [], "abort", id="a failure before any start"),
        pytest.param([], -1, [], "replace", id="a signal before any start"),
    ],
)
def test_what_follows_an_exit(messages, exit_code, situation, expected):
    flags = {flag: flag in situation for flag in ("stopping", "burst", "any_was_ready")}
    assert supervision.after_exit(told(*messages), exit_code, **flags) == expected


def test_restarts_slow_down_to_one_in_five_seconds():
    assert [supervision.restart_delay_s(n) for n in (0, 1, 6, 7, 10**6)] == [0.05, 0.1, 3.2, 5, 5]


def test_statuses_add_up():
    assert supervision.combined_status([told(HEALTHY)] * 2, 2, 109.9) == WorkerStatus(True, 4, {("q", "done"): 6})


def test_a_silent_process_is_unhealthy_and_runs_nothing_but_its_totals_still_count():
    states = [told(HEALTHY), told(HEALTHY, at=105)]
    assert supervision.combined_status(states, 2, 110) == WorkerStatus(False, 2, {("q", "done"): 6})


@pytest.mark.parametrize(
    ("statuses", "expected", "is_healthy"),
    [
        pytest.param([HEALTHY], 1, True, id="all are healthy"),
        pytest.param([HEALTHY], 2, False, id="one is missing"),
        pytest.param([HEALTHY, "ready"], 2, False, id="one has sent no status"),
        pytest.param([HEALTHY, HEALTHY._replace(is_healthy=False)], 2, False, id="one is unhealthy"),
        pytest.param([], 0, False, id="all have retired"),
    ],
)
def test_health_needs_every_process(statuses, expected, is_healthy):
    assert supervision.combined_status(list(map(told, statuses)), expected, 100).is_healthy is is_healthy
