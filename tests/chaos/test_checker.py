"""A checker that cannot fail proves nothing: each kind of violation is planted in a sound history."""

from dataclasses import replace

import pytest

from tests.chaos import checker, flow_checker
from tests.chaos.flow_history import Failure, Flows, Job, Outcome, Raised, Request, Span, Try, Turn
from tests.chaos.history import Effect, Event, History, Hold, Order, Start

# Orders 2 and 3 share a key, the answer to 3's commit was lost, 4 was rolled back, and job 10 needed two attempts.
STREAM = [Event(1, 1), Event(2, 2), Event(3, 3), Event(4, 9)]
# Requests 1 and 2 are in order, and 3 raced with both. 5 and 6 replaced 4's payload, in either order. Job 7 failed,
# lapsed and then succeeded, and job 8 died. Job 9 is a run, whose children are 10 and 11.
REFUSED, FATAL = "ConnectionError", flow_checker.FATAL
FAILURES = [Failure(1, "failed", REFUSED), Failure(2, "lease_expired", None)]
RESULT = {"slept": 0.06, "signals": [9], "children": [0, 1]}
FLOWS = Flows(
    spans={1: Span(0, 1), 2: Span(0, 1), 3: Span(0.5, 2), 4: Span(0, 1), 5: Span(2, 4), 6: Span(3, 5)},
    confirmed={1, 2, 4, 5, 6, 7, 8, 9},
    rolled_back={12},
    requests=[
        *(Request(n, "post", n, "ledger") for n in (1, 2, 3)),
        *(Request(n, "refresh", 4, "page") for n in (4, 5, 6)),
        Request(7, "call", 7, ""),
        Request(8, "call", 8, ""),
        Request(9, "fulfil", 9, ""),
    ],
    outcomes=[
        *(Outcome(n, n, "post", turn) for turn, n in enumerate([3, 1, 2])),
        Outcome(5, 4, "refresh", 0),
        Outcome(7, 7, "call", 0),
        *(Outcome(9, job, what, 0) for job, what in [(9, "reserve"), (10, "pack 0"), (11, "pack 1"), (9, "settle")]),
    ],
    jobs=[
        *(Job(n, "post", "done", 1, []) for n in (1, 2, 3)),
        Job(4, "refresh", "done", 1, []),
        Job(7, "call", "done", 3, FAILURES),
        Job(8, "call", "dead", 1, [Failure(1, "failed", FATAL)]),
        Job(9, "fulfil", "done", 1, [], result=RESULT),
        *(Job(n, "pack", "done", 1, [], parent=9) for n in (10, 11)),
    ],
    tries=[Try(7, 1, 0), Try(7, 2, 2), Try(7, 3, 2.5), Try(8, 1, 0)],
    raised=[Raised(7, 1, REFUSED, 2), Raised(7, 2, REFUSED, 9), Raised(8, 1, FATAL, 0)],
    turns=[Turn("q", "small", 3), *(Turn("q", "large", n) for n in range(8))],
)
SOUND = History(
    confirmed={1, 2},
    rolled_back={4},
    announced={8, 9},
    numbered=[Event(4, 9)],
    starts=[Start(10, 1, 1), Start(10, 1, 2), Start(20, 2, 1)],
    acked=[Start(10, 1, 2)],
    holds=[
        Hold("job 10", 0, 1),
        Hold("job 10", 1, 2),
        Hold("job 20", 0, 2),
        Hold("lock", 0, 1, fence=1),
        Hold("lock", 2, 4, fence=3),
        Hold("lock", 3, 2, fence=2),  # frozen until after its lease
    ],
    readings=[(0, STREAM[0]), (1, STREAM[1]), (1, STREAM[1])],
    orders=[Order(1, 10), Order(2, 20, "key"), Order(3, 20, "key")],
    effects=[Effect(10, 1, 2), Effect(20, 2, 1)],
    stream=STREAM,
    projections=STREAM,
    unfinished=[],
    flows=FLOWS,
)


def adding(field, item):
    return {field: [*getattr(SOUND, field), item]}


def with_stream(*events):
    return {"stream": list(events), "projections": list(events), "numbered": []}


def flows(**changes):
    return {"flows": replace(FLOWS, **changes)}


def flows_adding(field, item):
    return flows(**{field: [*getattr(FLOWS, field), item]})


def with_job(id, **changes):
    return flows(jobs=[job._replace(**changes) if job.id == id else job for job in FLOWS.jobs])


def with_outcome(what, of, **changes):
    return flows(outcomes=[o._replace(**changes) if (o.what, o.request) == (what, of) else o for o in FLOWS.outcomes])


def without_outcome(what):
    return flows(outcomes=[outcome for outcome in FLOWS.outcomes if outcome.what != what])


PLANTED = {
    checker.nothing_committed_is_lost: {
        "an order": {"confirmed": {1, 2, 5}},
        "a job": {"effects": SOUND.effects[:1]},
        "an ack": adding("acked", Start(10, 1, 1)),
        "an order's event": with_stream(*STREAM[:2]),
        "a numbered event": adding("numbered", Event(5, 8)),
    },
    checker.nothing_rolled_back_appears: {
        "a row": {"rolled_back": {3, 4}},
        "a job that started": adding("starts", Start(30, 4, 1)),
        "an effect": adding("effects", Effect(30, 4, 1)),
        "an event": with_stream(*STREAM, Event(5, 4)),
    },
    checker.only_twins_share_a_job: {
        "no keys": {"orders": [Order(1, 10), Order(2, 20), Order(3, 20)]},
        "different keys": {"orders": [Order(1, 10), Order(2, 20, "key"), Order(3, 20, "other")]},
    },
    checker.no_two_live_holders: {
        "an early takeover": adding("holds", Hold("job 10", 1.9, 3)),
        "one inside another": adding("holds", Hold("job 20", 0.5, 0.6)),
        "a lock": adding("holds", Hold("lock", 3, 5, fence=4)),
    },
    checker.fences_rise: {
        "a repeat": adding("holds", Hold("lock", 5, 6, fence=3)),
        "a fall": adding("holds", Hold("lock", 5, 6, fence=0)),
    },
    checker.effects_happen_exactly_once: {
        "a job twice": adding("effects", Effect(20, 2, 1)),
        "an event twice": adding("projections", STREAM[-1]),
        "an event skipped": {"projections": STREAM[1:]},
        "the last event missed": {"projections": STREAM[:-1]},
        "events out of order": {"projections": STREAM[::-1]},
    },
    checker.an_acked_job_is_finished: {
        "it runs again": adding("starts", Start(10, 1, 3)),
        "it stays queued": {"unfinished": [10]},
    },
    checker.streams_are_gapless_and_have_one_order: {
        "a gap": with_stream(*STREAM, Event(6, 8)),
        "a duplicate": with_stream(*STREAM, Event(5, 1)),
        "a reader skips": adding("readings", (2, STREAM[3])),
        "a reader sees another order": adding("readings", (2, Event(3, 9))),
    },
    flow_checker.committed_requests_and_no_others_are_kept: {
        "a row is gone": flows(confirmed={*FLOWS.confirmed, 13}),
        "a job is gone": flows(jobs=FLOWS.jobs[1:]),
        "a rolled back row": flows(rolled_back={3}),
        "a rolled back job": flows_adding("jobs", Job(12, "post", "done", 1, [])),
        "a rolled back payload": with_outcome("refresh", 5, request=12),
    },
    flow_checker.every_job_finishes: {
        "a run waits for ever": with_job(9, state="pending", result=None),
        "a child dies": with_job(10, state="dead"),
    },
    flow_checker.each_outcome_happens_once: {
        "a task's twice": flows_adding("outcomes", Outcome(7, 7, "call", 1)),
        "a task's never": without_outcome("call"),
        "a dead job's": flows_adding("outcomes", Outcome(8, 8, "call", 1)),
        "a step's twice": flows_adding("outcomes", Outcome(9, 9, "reserve", 1)),
        "a step's never": without_outcome("settle"),
        "a child's never": without_outcome("pack 1"),
    },
    flow_checker.order_keys_keep_their_order: {
        "within a transaction": with_outcome("post", 1, turn=3),
        "between transactions": flows(spans=FLOWS.spans | {3: Span(1.5, 2)}),
        "two at once": with_outcome("post", 3, turn=1),
    },
    flow_checker.the_last_debounced_payload_runs: {
        "an earlier one ran": with_outcome("refresh", 5, request=4),
        "an earlier one of its transaction ran": flows(spans=FLOWS.spans | {6: FLOWS.spans[5]}),
    },
    flow_checker.fair_keys_take_turns: {
        "a key waits behind a flood": flows(turns=[Turn("q", "small", 4), *FLOWS.turns[1:]]),
    },
    flow_checker.retries_follow_their_policy: {
        "too soon": flows(tries=[Try(7, 1, 0), Try(7, 2, 1.9)]),
        "a fatal error is retried": with_job(
            8, attempts=2, failures=[Failure(1, "failed", FATAL), Failure(2, "lease_expired", None)]
        ),
        "another error kills": with_job(8, failures=[Failure(1, "lease_expired", None)]),
    },
    flow_checker.histories_list_each_failed_attempt: {
        "one is missing": with_job(7, failures=FAILURES[:1]),
        "one is there twice": with_job(7, failures=[*FAILURES, FAILURES[1]]),
        "a success is there": with_job(1, failures=[Failure(1, "lease_expired", None)]),
        "the wrong error": with_job(7, failures=[Failure(1, "failed", "OSError"), FAILURES[1]]),
    },
    flow_checker.runs_wait_for_sleeps_signals_and_children: {
        "a short sleep": with_job(9, result=RESULT | {"slept": 0.01}),
        "a signal twice": with_job(9, result=RESULT | {"signals": [9, 9]}),
        "another run's signal": with_job(9, result=RESULT | {"signals": [8]}),
        "results out of order": with_job(9, result=RESULT | {"children": [1, 0]}),
        "a child too many": flows_adding("jobs", Job(13, "pack", "done", 1, [], parent=9)),
    },
}


def test_a_sound_history_passes():
    assert checker.violations(SOUND) == {}


@pytest.mark.parametrize("check", checker.CHECKS)
def test_each_check_catches_its_violations_and_no_other_check_is_blamed(check):
    for violation, changes in PLANTED[check].items():
        assert list(checker.violations(replace(SOUND, **changes))) == [check.__name__], violation
