from datetime import UTC, datetime

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument, InvalidName
from alkstore_domain.jobs.options import OUTBOX_DEFAULTS, NewJob
from alkstore_domain.units import SECOND, When

STAMPS = Stamps(7, 11, 13, 17, 19)
NOW = When(0, from_now=True)


def drafted(**options):
    return unwrap(draft("q", STAMPS, **options))


def test_the_defaults_are_the_contracts():
    assert unwrap(stamp()) == (3, 300 * SECOND, 5 * SECOND, None, 0)
    assert unwrap(stamp(OUTBOX_DEFAULTS)) == (5, 60 * SECOND, 5 * SECOND, None, 0)


def test_each_queue_option_beats_its_default_even_when_it_is_zero():
    given = stamp(
        STAMPS, max_attempts=1, visibility_timeout_s=2, backoff_base_s=0, dead_letter_retention_s=4, done_retention_s=5
    )
    assert unwrap(given) == (1, 2 * SECOND, 0, 4 * SECOND, 5 * SECOND)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("max_attempts", 0),
        ("max_attempts", 2**31),
        ("visibility_timeout_s", 0),
        ("backoff_base_s", -1),
        ("dead_letter_retention_s", -1),
        ("done_retention_s", -1),
    ],
)
def test_a_bad_queue_option_is_refused_by_name(option, value):
    with pytest.raises(InvalidArgument, match=f"^{option} must"):
        unwrap(stamp(**{option: value}))


def test_a_plain_job_is_due_now_with_its_queues_stamps():
    assert drafted() == NewJob("q", STAMPS, NOW, 0, None)


def test_each_enqueue_option_reaches_the_draft():
    given = drafted(delay=2, priority=3, expires=4, max_attempts=1, unique_key="u", concurrency_key="c")
    assert given == NewJob("q", Stamps(1, 11, 13, 17, 19), When(2 * SECOND, True), 3, 4 * SECOND, "u", "c", 1)
    assert drafted(run_at=datetime.fromtimestamp(9, UTC)).due == When(9 * SECOND, False)
    assert drafted(concurrency_key="c", concurrency_limit=6).concurrency_limit == 6


@pytest.mark.parametrize("priority", [-(2**31), 2**31 - 1])
def test_a_priority_may_be_any_int32(priority):
    assert drafted(priority=priority).priority == priority


@pytest.mark.parametrize(
    "options",
    [
        {"priority": -(2**31) - 1},
        {"priority": 2**31},
        {"max_attempts": 0},
        {"concurrency_limit": 1},
        {"concurrency_limit": 0, "concurrency_key": "c"},
        {"concurrency_key": ""},
        {"unique_key": ""},
    ],
)
def test_a_bad_enqueue_option_is_refused_by_name(options):
    with pytest.raises((InvalidArgument, InvalidName), match=f"^{next(iter(options))} "):
        unwrap(draft("q", STAMPS, **options))
