"""When a worker process is replaced on purpose, and when it counts as live."""

import sys

import pytest

from alkstore_domain.errors import AlkstoreError
from alkstore_domain.worker import supervision
from alkstore_domain.worker.recycling import MEGABYTE, ProcessLimits, ProcessUsage, jobs_left
from alkstore_domain.worker.supervision import ProcessState, WorkerStatus

UNHEALTHY = WorkerStatus(False, 0, {})


def told(*messages):
    state = ProcessState()
    for message in messages:
        state = supervision.after_message(state, message, 100.0)
    return state


@pytest.mark.parametrize(
    ("limits", "usage", "left"),
    [
        ((None, None), (10**9, 0, 10**12), sys.maxsize),
        ((5, None), (3, 9, 0), 2),
        ((5, None), (5, 0, 0), 0),
        ((5, None), (7, 0, 0), 0),
        ((5, 1), (1, 0, 1_048_576), 4),
        ((5, 1), (1, 0, 1_048_577), 0),
        ((None, 100), (0, 1, 101 * MEGABYTE), 0),
        ((None, 100), (0, 0, 101 * MEGABYTE), sys.maxsize),
    ],
)
def test_how_many_more_jobs_a_process_may_start(limits, usage, left):
    assert jobs_left(ProcessLimits(*limits), ProcessUsage(*usage)) == left


@pytest.mark.parametrize(
    ("state", "code", "situation", "expected"),
    [
        (told("ready", "recycling", "finished"), 0, {}, "recycle"),
        (told("ready", "recycling", "finished"), 0, {"burst": True}, "recycle"),
        (told("ready", "recycling", "finished"), 0, {"stopping": True}, "retire"),
        (told("ready", "recycling"), -9, {}, "replace"),
        (supervision.after_source_change(told(), 30, 100), -15, {"reloads": True}, "recycle"),
        (told(AlkstoreError("syntax")), 1, {"reloads": True, "any_was_ready": False}, "await change"),
        (told(AlkstoreError("syntax")), 1, {"reloads": True}, "await change"),
        (told(), -9, {"reloads": True}, "replace"),
        (told("ready", AlkstoreError("crash")), 1, {"reloads": True}, "replace"),
    ],
)
def test_what_follows_an_exit(state, code, situation, expected):
    usual = {"stopping": False, "burst": False, "any_was_ready": True}
    assert supervision.after_exit(state, code, **usual | situation) == expected


def test_an_outdated_process_has_the_grace_and_a_recycling_one_has_no_deadline():
    assert supervision.after_source_change(told("ready"), 30, 100).exit_by == 130 + supervision.EXIT_TIMEOUT_S
    assert supervision.after_source_change(told("ready")._replace(exit_by=101), 30, 100).exit_by == 101
    assert told("ready", "recycling").exit_by == float("inf")


def test_only_a_silent_event_loop_is_not_live():
    assert supervision.is_live([told(UNHEALTHY)], 109.9)
    assert not supervision.is_live([told(), told(UNHEALTHY)], 110)
    assert supervision.is_live([told(), told(UNHEALTHY, "finished")], 1000)
