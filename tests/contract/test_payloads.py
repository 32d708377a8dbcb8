"""What payloads and results may be, and what comes back."""

import enum
import math
import pickle
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

import attrs
import pydantic
import pytest

import alkstore
from alkstore import CodecError, PayloadTooLarge
from tests.support.jobs import payloads

pytestmark = pytest.mark.contract(version="1.0.0", adr=5)

LIMIT = 16 * 1024 * 1024
TOKEN = UUID("12345678-1234-5678-1234-567812345678")


class Colour(enum.Enum):
    RED = "red"


@attrs.frozen
class Line:
    sku: str
    count: int


@dataclass
class Order:
    id: int
    lines: list[Line]
    note: str | None = None


class Customer(pydantic.BaseModel):
    name: str
    age: int
    born: date


@attrs.frozen
class Placed:
    kind: Literal["placed"]
    order: int


@dataclass
class Shipped:
    kind: Literal["shipped"]
    order: int


class Money:
    def __init__(self, cents):
        self.cents = cents


JSON_VALUES = [
    *[None, True, False, 0, -1, 2**53 + 1, 10**40, 1.0, -0.0, 0.1, 1e300, 5e-324],
    *["", "null", "123", "é🐘", "\0", "\ud800", "\\u0000", "'\"\\\n%s?$1"],
    *[[], {}, [None], [1, 1.0, True, "1"], {"b": 1, "a": {"": [2**64], "\0": None}}],
]
# The type, a value, and its JSON form.
RICH_VALUES = [
    (Line, Line("a", 1), {"sku": "a", "count": 1}),
    (Order, Order(1, [Line("a", 2)]), {"id": 1, "lines": [{"sku": "a", "count": 2}], "note": None}),
    (
        Customer,
        Customer(name="A", age=3, born=date(2001, 2, 3)),
        {"name": "A", "age": 3, "born": "2001-02-03"},
    ),
    (Colour, Colour.RED, "red"),
    (date, date(2040, 1, 2), "2040-01-02"),
    (datetime, datetime(2040, 1, 2, 3, 4, 5, 6, tzinfo=UTC), "2040-01-02T03:04:05.000006+00:00"),
    (UUID, TOKEN, str(TOKEN)),
    (Decimal, Decimal("1.10"), "1.10"),
    (bytes, b"\x00\xff\xfehi", "AP/+aGk="),
    (dict[str, list[UUID]], {"a": [TOKEN]}, {"a": [str(TOKEN)]}),
    (Placed | Shipped, Placed("placed", 1), {"kind": "placed", "order": 1}),
    (Placed | Shipped, Shipped("shipped", 1), {"kind": "shipped", "order": 1}),
    (int | None, None, None),
]
MISMATCHES = [
    *[(str, None), (str, 1), (bool, "false"), (bool, 1), (int, 3.9), (int, 3.0), (int, "3"), (int, True)],
    *[(float, "1.5"), (float, True), (list[int], ["1"]), (list[str], "abc"), (list[str], {"a": 1})],
    *[(dict[str, int], {"a": None}), (int | None, "1"), (bytes, "not base64!"), (UUID, 5), (Decimal, "x")],
    *[(date, "soon"), (Colour, "blue"), (Line, {"sku": "a"}), (Line, {"sku": None, "count": 1}), (Line, 7)],
    (Customer, {"name": "A", "age": "3", "born": "2001-02-03"}),
    (Placed | Shipped, {"kind": "lost", "order": 1}),
]


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def unencodable():
    cycle, order = [], Order(1, [])
    cycle.append({"again": cycle})
    order.lines.append(order)
    numbers = [math.nan, math.inf, {"a": [-math.inf]}]
    keys = [{1: "a"}, {"a": {None: 1}}, {(1, 2): 3}]
    return [*numbers, *keys, cycle, order, nested(101), nested(50_000), object(), Money(1), [print], 1j]


def test_what_json_can_hold_comes_back_equal_and_of_the_same_type(store):
    queue = store.queue("emails", done_retention_s=60)
    for value in JSON_VALUES:
        queue.enqueue(value)
        queue.enqueue_many([value, value])
        for claim in queue.claim_batch(3):
            assert repr(claim.payload) == repr(value)
            assert claim.ack(value)
            assert repr(queue.get_job(claim.id).result) == repr(value)
            assert repr(queue.wait_result(claim.id, timeout=0)) == repr(value)
    assert queue.stats().done == 3 * len(JSON_VALUES)


def test_payloads_are_stored_as_compact_ascii_json(queue, database):
    queue.enqueue({"b": [1, None], "a": "é\0"})
    queue.enqueue_many([{"b": [1, None], "a": "é\0"}])
    stored = database.execute(f"SELECT payload FROM {database.table('jobs')}")
    assert stored == [('{"b":[1,null],"a":"\\u00e9\\u0000"}',)] * 2


def test_rich_values_come_back_typed_from_a_typed_handle_and_as_json_from_a_plain_one(store, queue):
    for kind, value, as_json in RICH_VALUES:
        typed = store.queue("emails", type=kind)
        for job_id in [typed.enqueue(value), queue.enqueue(value)]:
            assert queue.get_job(job_id).payload == as_json
            assert repr(typed.get_job(job_id).payload) == repr(value)
            assert repr(typed.claim().payload) == repr(value)


def test_results_are_encoded_like_payloads_and_are_not_of_the_handles_type(store):
    queue = store.queue("emails", type=int, done_retention_s=60)
    job_id = queue.enqueue(1)
    assert queue.claim().ack(Line("a", 1))
    assert queue.wait_result(job_id) == {"sku": "a", "count": 1}


def test_an_int_is_accepted_as_a_float(store, queue):
    typed = store.queue("emails", type=float)
    queue.enqueue(3)
    typed.enqueue(3)
    assert [repr(claim.payload) for claim in typed.claim_batch(2)] == ["3.0", "3.0"]


def test_primitives_are_never_coerced_on_the_way_out(store, queue):
    for kind, value in MISMATCHES:
        job = store.queue("emails", type=kind).get_job(queue.enqueue(value))
        with pytest.raises(CodecError):
            pytest.fail(f"{value!r} was read as the {kind} {job.payload!r}")


def test_a_typed_handle_refuses_a_mismatch_on_the_way_in(store, queue):
    for kind, value in [*MISMATCHES, (Line, Line("a", "1")), (Line, Order(1, []))]:
        with pytest.raises(CodecError):
            pytest.fail(f"{value!r} as {kind} became job {store.queue('emails', type=kind).enqueue(value)}")
    assert payloads(queue) == []


def test_unencodable_payloads_are_refused(queue):
    for value in unencodable():
        with pytest.raises(CodecError):
            queue.enqueue(value)
    assert payloads(queue) == []


def test_an_unencodable_result_is_refused_and_the_claim_stays_held(store):
    queue = store.queue("emails", done_retention_s=60)
    queue.enqueue("x")
    claim = queue.claim()
    for value in unencodable():
        with pytest.raises(CodecError):
            claim.ack(value)
    with pytest.raises(PayloadTooLarge):
        claim.ack("x" * LIMIT)
    assert claim.ack("fine")


def test_a_hundred_levels_of_nesting_are_fine_and_brackets_in_text_do_not_count(queue):
    shared = [1]
    values = [nested(100), "[{" * 500, [[]] * 500, [shared, shared]]
    queue.enqueue_many(values)
    assert payloads(queue) == values


def test_the_size_limit_is_sixteen_mebibytes_once_encoded(queue):
    for value in ["x" * (LIMIT - 1), "é" * (LIMIT // 6 + 1)]:
        with pytest.raises(PayloadTooLarge):
            queue.enqueue(value)
    job_id = queue.enqueue("x" * (LIMIT - 2))
    assert len(queue.get_job(job_id).payload) == LIMIT - 2


def test_one_mismatching_payload_harms_no_other(store, queue):
    queue.enqueue_many([1, "two", 3])
    typed = store.queue("emails", type=int)
    assert len(typed.jobs()) == 3
    first, bad, last = typed.claim_batch(3)
    with pytest.raises(CodecError):
        _ = bad.payload
    assert (first.payload, last.payload) == (1, 3)
    assert str(bad.id) in repr(bad.job)
    assert bad.fail("not a number")


def test_stored_text_that_is_not_json_raises_only_from_its_own_payload(queue, database):
    overwrite = f"UPDATE {database.table('jobs')} SET payload = {database.placeholder}"
    for text in ["{broken", "", "[" * 100_000, pickle.dumps([1], protocol=0).decode()]:
        queue.enqueue("bad")
        database.execute(overwrite, (text,))
        queue.enqueue("good")
        bad, good = queue.claim_batch(2)
        with pytest.raises(CodecError):
            _ = bad.payload
        assert good.payload == "good"
        assert queue.ack_batch([bad, good]) == 2


def test_a_users_converter_adds_types(open_store):
    converter = alkstore.make_converter()
    converter.register_unstructure_hook(Money, lambda money: f"{money.cents}c")
    converter.register_structure_hook(Money, lambda text, _: Money(int(text[:-1])))
    store = open_store(converter=converter)
    store.queue("prices", type=Money).enqueue(Money(5))
    store.queue("prices").enqueue(Money(6))

    assert payloads(store.queue("prices")) == ["5c", "6c"]
    assert [money.cents for money in payloads(store.queue("prices", type=Money))] == [5, 6]
    with pytest.raises(CodecError):
        open_store().queue("prices").enqueue(Money(7))
