"""A checker that cannot fail proves nothing: each kind of violation is planted in a sound history."""

from dataclasses import replace

import pytest

from tests.chaos import checker
from tests.chaos.history import Effect, Event, History, Hold, Order, Start

# Orders 2 and 3 share a key, the answer to 3's commit was lost, 4 was rolled back, and job 10 needed two attempts.
STREAM = [Event(1, 1), Event(2, 2), Event(3, 3), Event(4, 9)]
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
)


def adding(field, item):
    return {field: [*getattr(SOUND, field), item]}


def with_stream(*events):
    return {"stream": list(events), "projections": list(events), "numbered": []}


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
}


def test_a_sound_history_passes():
    assert checker.violations(SOUND) == {}


@pytest.mark.parametrize("check", checker.CHECKS)
def test_each_check_catches_its_violations_and_no_other_check_is_blamed(check):
    for violation, changes in PLANTED[check].items():
        assert list(checker.violations(replace(SOUND, **changes))) == [check.__name__], violation
