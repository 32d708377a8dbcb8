from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, Optional
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import CodecError
from alkstore_domain.values.codec import Codec


@dataclass(frozen=True)
class Point:
    x: int


@dataclass(frozen=True)
class Point3(Point):
    z: int


@dataclass
class Node:
    children: list["Node"] = field(default_factory=list)
    sibling: Optional["Node"] = None


@dataclass
class Tagged:
    tags: list[str]
    pair: tuple[int, int] = (0, 0)


@dataclass
class Identified:
    id: UUID


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (frozenset[Point], frozenset({Point(1), Point(2)})),
        (Node, Node([Node(sibling=Node())])),
        (date | datetime, date(2030, 1, 1)),
        (date | datetime, datetime(2030, 1, 1)),  # noqa: DTZ001
        (int | float, 2**53 + 1),
        (dict[int, str], {1: "a"}),
    ],
)
def test_a_typed_value_comes_back(kind, value):
    codec = Codec(type=kind)
    restored = unwrap(codec.decode(unwrap(codec.encode(value))))
    assert (restored, type(restored)) == (value, type(value))


def test_a_datetime_in_a_repeated_hour_comes_back_as_the_same_instant():
    codec = Codec(type=datetime)
    moment = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert unwrap(codec.decode(unwrap(codec.encode(moment)))).timestamp() == moment.timestamp()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Tagged, Tagged("abc")),
        (Tagged, Tagged({"a": 1})),
        (Tagged, Tagged([], (1, 2, 3))),
        (dict[str, Any], {"a": {1: 2}}),
        (str, b"x"),
        (bytes, "abcd"),
        (Point, Point3(1, 2)),
        (Login, Login(password="secret")),
    ],
)
def test_a_value_that_would_come_back_changed_is_refused(kind, value):
    with pytest.raises(CodecError, match="does not fit"):
        unwrap(Codec(type=kind).encode(value))


def test_a_field_is_encoded_as_it_is_whatever_its_annotation():
    assert unwrap(Codec().encode(Identified(None))) == '{"id":null}'


@pytest.mark.parametrize("odd", ["\0", ["\0"], [1, "\0", 2], "\U0001f600", {"a": [None, "\0", "\0"]}, ""])
def test_a_list_of_payloads_is_encoded_as_each_would_be_alone(odd):
    for payloads in ([odd, 1], [1, odd], [1, odd, odd, {"a": 2}]):
        assert unwrap(Codec().encode_all(payloads)) == [unwrap(Codec().encode(payload)) for payload in payloads]


def test_a_generator_may_yield_one_dict_again_and_again():
    reused = {}
    assert unwrap(Codec().encode_all(reused.update(n=n) or reused for n in (1, 2))) == ['{"n":1}', '{"n":2}']


def test_a_dict_is_refused_if_a_model_of_defaults_would_swallow_it():
    class Limits(pydantic.BaseModel):
        count: int = 0

    codec = Codec(type=dict[str, timedelta] | Limits)
    assert codec.load(unwrap(codec.encode(Limits(count=1)))) == Limits(count=1)
    with pytest.raises(CodecError, match="dict would come back as Limits"):
        unwrap(codec.encode({"wait": timedelta(days=1)}))
