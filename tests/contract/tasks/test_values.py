"""A task's arguments and result arrive equal, or are refused at enqueue."""

import enum
import re
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction
from ipaddress import IPv6Network
from pathlib import Path, PurePosixPath
from typing import Annotated, Final, NamedTuple, Optional, Self, TypeAlias, TypeVar, Unpack
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest

import alkstore
from alkstore import CodecError, JobNotFound
from tests.support.jobs import payloads
from tests.support.values import TOKEN, Box, Colour, Group, Leaf, Negation, Options, WritesAlias

pytestmark = pytest.mark.contract(version="1.1.0", adr=20)

Anything = TypeVar("Anything")
Dated = TypeVar("Dated", bound=date)
Json: TypeAlias = int | str | list["Json"] | dict[str, "Json"] | None
Dates: TypeAlias = date | list["Dates"]


class Markup(str):
    def __str__(self):
        return self  # as Django's `SafeString` does


class Count(int):
    pass


class Ratio(float):
    pass


class Level(enum.Enum):
    LOW = 1
    HALF = Fraction(1, 2)


@dataclass
class Upload:
    name: str
    finished: date | None = field(init=False, default=None)
    size: int = field(init=False)


@attrs.frozen
class Sealed:
    name: str
    seal: UUID | None = attrs.field(init=False, default=None)


class ReadsAlias(pydantic.BaseModel):
    first_name: str = pydantic.Field("nobody", validation_alias="firstName")


class Chain(NamedTuple):
    day: date
    rest: Optional["Chain"] = None


@dataclass
class Revision:
    previous: Self | None = None
    format: Final = 1


def changed(record, **fields):
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def deep_union(levels):
    return Leaf() if levels == 0 else (Negation, Group)[levels % 2](deep_union(levels - 1))


DAY = date(2040, 1, 2)
ARRIVING = {
    "init=False in a dataclass": (Upload, [changed(Upload("a"), finished=DAY, size=3)]),
    "init=False in an attrs class": (Sealed, [changed(Sealed("a"), seal=TOKEN), Sealed("b")]),
    "one-way aliases": (tuple[WritesAlias, ReadsAlias], [(WritesAlias(first_name="A"), ReadsAlias(firstName="B"))]),
    "timedelta": (timedelta, [timedelta(0), timedelta(seconds=-1.5), timedelta.max, timedelta.min]),
    "standard library": (
        tuple[Fraction, IPv6Network, PurePosixPath, ZoneInfo, bytearray],
        [(Fraction(1, 3), IPv6Network("::/64"), PurePosixPath("/a"), ZoneInfo("Europe/Berlin"), bytearray(b"\0"))],
    ),
    "number keys": (tuple[Counter[int], OrderedDict[int, date]], [(Counter([1, 1]), OrderedDict({2: DAY}))]),
    "Iterable": (tuple[Iterable[date], Collection[UUID]], [([DAY], [TOKEN])]),
    "TypeVar": (tuple[Anything, Dated, Box], [({"a": [1]}, DAY, Box(1))]),
    "object": (dict[str, object], [{"a": [1]}]),
    "recursive NamedTuple": (Chain, [Chain(DAY, Chain(DAY, Chain(DAY)))]),
    "recursive JSON alias": (Json, [{"a": [1, {"b": [None, ["c"]]}]}]),
    "recursive alias": (Dates, [[DAY, [[[DAY]]]]]),
    "Self and Final": (Revision, [Revision(Revision())]),
    "unhashable note": (list[Annotated[date, {"doc": "when"}]], [[DAY]]),
    "str or bytes": (str | bytes, ["hello", "abcd", "", b"abc", b""]),
    "str or UUID": (str | UUID, ["hello", str(TOKEN), TOKEN]),
    "other unions of scalars": (Path | Colour | Level | str | int, [Path("red"), Colour.RED, "red", Level.LOW, 1]),
    "enum of a value that is stored as text": (Level, [Level.HALF]),
    "deep union": (Leaf | Negation | Group, [deep_union(90)]),
}


@pytest.fixture
def echo(task):
    def declare(annotation):
        def echo(value):
            return value

        echo.__annotations__ = {"value": annotation, "return": annotation}
        return task(name="echo")(echo)

    return declare


@pytest.mark.parametrize("name", ARRIVING)
def test_a_value_arrives_equal_as_an_argument_and_as_a_result(name, echo, twin, drain):
    annotation, values = ARRIVING[name]
    declared = echo(annotation)
    handles = [twin(declared).enqueue(value) for value in values]
    drain()
    results = [twin(handle).result(timeout=0) for handle in handles]
    assert results == values
    assert list(map(type, results)) == list(map(type, values))


def test_a_subclass_of_str_int_or_float_is_stored_as_the_plain_value(store):
    value = {Markup("html"): [Markup("<p>")], "numbers": {"count": Count(5), "ratio": Ratio(0.5)}}
    store.queue("q").enqueue_many([Markup("<p>"), value])
    store.queue("q", type=tuple[str, int, float]).enqueue((Markup("<p>"), Count(5), Ratio(0.5)))
    assert payloads(store.queue("q")) == ["<p>", value, ["<p>", 5, 0.5]]


def test_a_field_that_is_set_later_is_stored_by_a_handle_with_no_type(store):
    store.queue("q").enqueue_many([Upload("a"), changed(Upload("b"), size=3)])
    assert payloads(store.queue("q")) == [{"name": "a"}, {"name": "b", "size": 3}]
    unset, sized = payloads(store.queue("q", type=Upload))
    assert (hasattr(unset, "size"), sized.size) == (False, 3)


def test_a_default_that_varies_is_stored_although_the_constructor_gives_it_again(store):
    @dataclass
    class Stamped:
        day: date = field(init=False, default_factory=lambda: DAY)

    store.queue("q").enqueue(Stamped())
    assert payloads(store.queue("q")) == [{"day": "2040-01-02"}]


def test_unpacked_keyword_arguments_are_typed_by_their_typeddict(task, twin, drain):
    @task()
    def remind(who: str, **options: Unpack[Options]) -> date:
        return options["due"] + timedelta(days=1)

    handle = twin(remind).enqueue("ada", due=DAY)
    for wrong in [{}, {"due": 5}, {"due": DAY, "note": 5}]:
        with pytest.raises(CodecError, match=re.escape("**options")):
            twin(remind).enqueue("ada", **wrong)
    assert drain() == 1
    assert twin(handle).result(timeout=0) == date(2040, 1, 3)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(Anything, TOKEN), (Iterable[int], iter([1])), (Iterable[str], "abc"), (str, "\ud83d" + "\udc18")],
    ids=["no type to restore", "iterator", "str for a collection", "halves of a surrogate pair"],
)
def test_a_value_that_would_arrive_changed_is_refused(annotation, value, app, echo, twin):
    with pytest.raises(CodecError):
        twin(echo(annotation)).enqueue(value)
    assert app.store.queues() == {}


def test_a_users_hook_outranks_a_built_in_text_form(open_store):
    converter = alkstore.make_converter()
    converter.register_unstructure_hook_func(lambda kind: kind is timedelta, timedelta.total_seconds)
    converter.register_structure_hook_func(lambda kind: kind is timedelta, lambda value, _: timedelta(seconds=value))
    store = open_store(converter=converter)
    store.queue("q", type=timedelta).enqueue(timedelta(minutes=1))
    assert payloads(store.queue("q")) == [60.0]


def test_a_handle_does_not_give_another_tasks_result(task, twin, drain):
    one, two = task(name="one")(lambda: 1), task(name="two")(lambda: 2)
    job_id = twin(one).enqueue().id
    for _ in ("pending", "done"):
        with pytest.raises(JobNotFound, match="is of task 'one', not of task 'two'"):
            twin(two.handle(job_id)).result(timeout=0)
        drain()
    assert twin(one.handle(job_id)).result(timeout=0) == 1
