from datetime import UTC, datetime

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument, InvalidName, ReservedName
from alkstore_domain.jobs import options
from alkstore_domain.jobs.options import EnqueueOpts, NewJob, QueueOpts, for_enqueue, for_outbox, for_queue
from alkstore_domain.units import DAY, SECOND, When

TEMPLATE = NewJob("q", max_attempts=7, visibility_timeout=11, backoff_base=13, dead_retention=17, done_retention=19)


def test_the_table_has_exactly_the_declared_options():
    assert options._OPTIONS.keys() == QueueOpts.__annotations__.keys() | EnqueueOpts.__annotations__.keys()


def test_each_option_sets_a_field_of_the_job():
    assert {field for field, _ in options._OPTIONS.values()} - set(NewJob._fields) == {"delay", "run_at"}


def test_every_field_is_stored_as_it_is_but_those_that_count_from_now():
    assert set(options.COPIED_FIELDS) == set(NewJob._fields) - {"due", "expires_in", "max_delay"}


def test_the_defaults_are_the_contracts():
    plain = unwrap(for_queue("q", {}))
    assert (plain.queue, plain.due, plain.priority, plain.expires_in) == ("q", When(0, from_now=True), 0, None)
    assert (plain.max_attempts, plain.visibility_timeout, plain.backoff_base) == (3, 300 * SECOND, 5 * SECOND)
    assert (plain.dead_retention, plain.done_retention) == (None, 0)
    outbox = plain._replace(queue="__alkstore_outbox:q", max_attempts=5, visibility_timeout=60 * SECOND)
    assert unwrap(for_outbox("q", {})) == outbox
    task = plain._replace(visibility_timeout=30 * SECOND, done_retention=DAY)
    assert unwrap(for_queue("q", {}, options.TASK_DEFAULTS)) == task


@pytest.mark.parametrize(
    ("given", "fields"),
    [
        ({"max_attempts": 1}, {"max_attempts": 1}),
        ({"visibility_timeout_s": 2}, {"visibility_timeout": 2 * SECOND}),
        ({"backoff_base_s": 0}, {"backoff_base": 0}),
        ({"dead_letter_retention_s": 4}, {"dead_retention": 4 * SECOND}),
        ({"done_retention_s": 5}, {"done_retention": 5 * SECOND}),
        ({"dead_letter_retention_s": None}, {}),
    ],
    ids=str,
)
def test_a_queue_option_beats_its_default_unless_it_is_none(given, fields):
    assert unwrap(for_queue("q", given, TEMPLATE)) == TEMPLATE._replace(**fields)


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
        unwrap(for_queue("q", {option: value}))


def test_an_outboxs_queue_cannot_be_opened_by_name():
    with pytest.raises(ReservedName, match=r"^queue name"):
        unwrap(for_queue("__alkstore_outbox:q", {}))


@pytest.mark.parametrize(
    ("given", "fields"),
    [
        ({}, {}),
        ({"delay": 2}, {"due": When(2 * SECOND, from_now=True)}),
        ({"run_at": datetime.fromtimestamp(9, UTC)}, {"due": When(9 * SECOND, from_now=False)}),
        ({"run_at": datetime.fromtimestamp(9, UTC), "delay": 0}, {"due": When(0, from_now=True)}),
        ({"priority": -(2**31)}, {"priority": -(2**31)}),
        ({"priority": 2**31 - 1}, {"priority": 2**31 - 1}),
        ({"expires": 4}, {"expires_in": 4 * SECOND}),
        ({"max_attempts": 1}, {"max_attempts": 1}),
        ({"unique_key": "u"}, {"unique_key": "u"}),
        ({"concurrency_key": "c"}, {"concurrency_key": "c", "concurrency_limit": 1}),
        ({"concurrency_key": "c", "concurrency_limit": 6}, {"concurrency_key": "c", "concurrency_limit": 6}),
    ],
    ids=str,
)
def test_an_enqueue_option_changes_its_field_and_no_other(given, fields):
    assert unwrap(for_enqueue(TEMPLATE, given)) == TEMPLATE._replace(**fields)


def test_a_templates_due_time_stays_unless_another_is_given():
    later = TEMPLATE._replace(due=When(5, from_now=True))
    assert unwrap(for_enqueue(later, {"priority": 1})).due == later.due


@pytest.mark.parametrize(
    "given",
    [
        {"priority": -(2**31) - 1},
        {"priority": 2**31},
        {"max_attempts": 0},
        {"concurrency_limit": 1},
        {"concurrency_limit": 0, "concurrency_key": "c"},
        {"concurrency_key": ""},
        {"unique_key": ""},
    ],
    ids=str,
)
def test_a_bad_enqueue_option_is_refused_by_name(given):
    with pytest.raises((InvalidArgument, InvalidName), match=f"^{next(iter(given))} "):
        unwrap(for_enqueue(TEMPLATE, given))


def test_an_option_in_the_wrong_call_is_a_type_error():
    with pytest.raises(TypeError, match="no option 'delay'"):
        for_queue("q", {"delay": 1})
    with pytest.raises(TypeError, match="no option 'backoff_base_s'"):
        for_enqueue(TEMPLATE, {"backoff_base_s": 1})


def test_the_jobs_of_one_call_differ_only_in_their_payloads():
    assert list(TEMPLATE.with_payloads(["1", "2"])) == [TEMPLATE._replace(payload="1"), TEMPLATE._replace(payload="2")]
