"""Keys, the options that qualify them, a task's defaults, and `retry_delays`."""

from datetime import UTC, datetime

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX, ORDER_PREFIX
from alkstore_domain.jobs.options import NewJob, for_enqueue, for_queue, over_defaults
from alkstore_domain.units import SECOND, When

PLAIN = NewJob("q")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def enqueued(**options):
    return unwrap(for_enqueue(PLAIN, options))


@pytest.mark.parametrize(("delays", "stored"), [([1], "[1000000]"), ((0,) * 100, f"[{','.join('0' * 100)}]")])
def test_retry_delays_are_stored_in_microseconds(delays, stored):
    assert unwrap(for_queue("q", {"retry_delays": delays})).retry_delays == stored


@pytest.mark.parametrize("delays", [[], [0] * 101, 60, b"\x01", {1}])
def test_retry_delays_are_a_list_of_1_to_100(delays):
    with pytest.raises(InvalidArgument, match="a list of 1 to 100"):
        unwrap(for_queue("q", {"retry_delays": delays}))


@pytest.mark.parametrize(
    ("options", "key", "halts"),
    [
        ({"order_key": "k"}, f"{ORDER_PREFIX}k", True),
        ({"order_key": "k", "skip_if_dead": False}, f"{ORDER_PREFIX}k", True),
        ({"order_key": "k", "skip_if_dead": True}, f"{ORDER_PREFIX}k", False),
        ({"debounce_key": "k"}, f"{DEBOUNCE_PREFIX}k", False),
    ],
)
def test_a_job_joins_its_sequence_blocked(options, key, halts):
    assert enqueued(**options) == PLAIN._replace(sequence_key=key, halts=halts, blocked=True)


def test_options_that_are_none_or_false_need_no_key():
    assert enqueued(skip_if_dead=False, max_delay=None) == PLAIN


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip_if_dead": True}, "skip_if_dead needs an order_key"),
        ({"fair_weight": 2, "fair_key": None}, "fair_weight needs a fair_key"),
        ({"order_key": "a", "concurrency_key": "b"}, "order_key cannot be combined with concurrency_key"),
    ],
)
def test_a_refused_combination_is_named(options, message):
    with pytest.raises(InvalidArgument, match=message):
        enqueued(**options)


@pytest.mark.parametrize(("max_delay", "delay"), [(None, 5), (9, 5), (3, 3)])
def test_max_delay_bounds_the_first_delay_too(max_delay, delay):
    assert enqueued(debounce_key="k", delay=5, max_delay=max_delay).due == When(delay * SECOND, from_now=True)


@pytest.mark.parametrize(
    ("defaults", "options", "same_as"),
    [
        ({"priority": 1, "delay": 5}, {"priority": None}, {"priority": 1, "delay": 5}),
        ({"priority": 1}, {"priority": 2}, {"priority": 2}),
        ({"priority": 1, "delay": 5}, {"run_at": EPOCH}, {"priority": 1, "run_at": EPOCH}),
        ({"max_delay": 9}, {}, {}),
        ({"max_delay": 9}, {"debounce_key": "k"}, {"max_delay": 9, "debounce_key": "k"}),
    ],
)
def test_a_tasks_defaults_fill_in_where_they_apply(defaults, options, same_as):
    assert unwrap(over_defaults(PLAIN, defaults, options)) == enqueued(**same_as)
