"""Over generated types and values: each value comes back equal, or is refused when it is written."""

import dataclasses
import operator
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from uuid import UUID

import attrs
import pydantic
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import CodecError
from alkstore_domain.values.codec import Codec
from tests.support.values import TOKEN, Access, Box, Colour, Group, Leaf, Negation, Size

examples = settings(max_examples=250, deadline=None, database=None, suppress_health_check=list(HealthCheck))


class Markup(str):
    pass


class Count(int):
    pass


class Shape(NamedTuple):
    type: Any
    values: st.SearchStrategy


# Strings that other types are stored as.
TEXTS = st.text(max_size=4) | st.sampled_from(["abcd", "1", "red", "2040-01-02", "P1DT0S", "1/2", str(TOKEN)])
KEYS = [
    Shape(str, TEXTS | TEXTS.map(Markup)),
    Shape(int, st.integers() | st.integers().map(Count)),
    Shape(bool, st.booleans()),
    Shape(float, st.floats(allow_nan=False, allow_infinity=False)),
    Shape(bytes, st.binary(max_size=4)),
    Shape(UUID, st.uuids()),
    Shape(Decimal, st.decimals(allow_nan=False)),
    Shape(Fraction, st.fractions()),
    Shape(date, st.dates()),
    Shape(datetime, st.datetimes(timezones=st.sampled_from([None, UTC]))),
    Shape(time, st.times()),
    Shape(timedelta, st.timedeltas()),
    Shape(Path, TEXTS.map(Path)),
    Shape(IPv4Address, st.ip_addresses(v=4)),
    Shape(Colour, st.sampled_from(Colour)),
    Shape(Size, st.sampled_from(Size)),
    Shape(Access, st.integers(0, 3).map(Access)),
]
SCALARS = st.sampled_from([*KEYS, Shape(type(None), st.none()), Shape(Literal["a", 1], st.sampled_from(["a", 1]))])


def union(shapes):
    return Shape(reduce(operator.or_, (shape.type for shape in shapes)), st.one_of(shape.values for shape in shapes))


def sequence(kinds, item):
    return Shape(kinds[0][item.type], st.lists(item.values, max_size=3).map(kinds[1]))


def mapping(kinds, key, item):
    return Shape(kinds[0][key.type, item.type], st.dictionaries(key.values, item.values, max_size=3).map(kinds[1]))


def with_late_field(kind, first, second):
    def build(a, b):
        record = kind(a)
        record.b = b
        return record

    return Shape(kind, st.builds(build, first.values, second.values))


def classes(first, second):
    types, values = {"a": first.type, "b": second.type}, {"a": first.values, "b": second.values}
    plain = [
        dataclasses.make_dataclass("Data", types.items()),
        attrs.make_class("Attrs", {name: attrs.field(type=kind) for name, kind in types.items()}, frozen=True),
        NamedTuple("Named", types.items()),
        TypedDict("Keys", types),
    ]
    late = dataclasses.make_dataclass("Late", [("a", first.type), ("b", second.type, dataclasses.field(init=False))])
    return st.sampled_from(
        [
            *(Shape(kind, st.fixed_dictionaries(values).map(lambda v, kind=kind: kind(**v))) for kind in plain),
            with_late_field(late, first, second),
            Shape(tuple[first.type, second.type], st.tuples(first.values, second.values)),
            Shape(Box[first.type], first.values.map(lambda item: Box(item, [item]))),
            Shape(Annotated[first.type, ["unhashable"]], first.values),
        ]
    )


def model(alias):
    kind = pydantic.create_model("Model", day=(date, pydantic.Field(date.min, **{alias: "Day"})))
    return Shape(kind, st.dates().map(lambda day: kind.model_construct(day=day)))


def containers(inner):
    keys = st.sampled_from(KEYS)
    return st.one_of(
        st.builds(sequence, st.sampled_from([(list, list), (deque, deque), (Sequence, list), (Iterable, list)]), inner),
        st.builds(sequence, st.sampled_from([(set, set), (frozenset, frozenset)]), keys),
        st.builds(mapping, st.sampled_from([(dict, dict), (Mapping, dict), (OrderedDict, OrderedDict)]), keys, inner),
        keys.map(lambda key: Shape(Counter[key.type], st.lists(key.values, max_size=3).map(Counter))),
        st.tuples(inner, inner).flatmap(lambda pair: classes(*pair)),
    )


LEAVES = st.one_of(
    SCALARS,
    st.lists(SCALARS, min_size=2, max_size=4).map(union),
    st.sampled_from([model("alias"), model("validation_alias"), model("serialization_alias")]),
)
SUPPORTED = st.recursive(LEAVES, containers, max_leaves=5)


def may_be_ambiguous(inner):
    """Unions of anything, `Any` over anything, and keys of several types."""
    hashable = inner.filter(lambda shape: "unhashable" not in repr(shape.type))
    return st.one_of(
        containers(inner),
        st.lists(hashable, min_size=2, max_size=3).map(union),
        st.builds(mapping, st.just((dict, dict)), st.lists(st.sampled_from(KEYS), min_size=2).map(union), inner),
        SCALARS.map(lambda shape: Shape(Any, shape.values)),
    )


def round_trip(kind, value):
    return unwrap(Codec(type=kind).decode(unwrap(Codec(type=kind).encode(value))))


@seed(20)
@examples
@given(SUPPORTED, st.data())
def test_every_value_of_a_supported_type_comes_back_equal(shape, data):
    value = data.draw(shape.values)
    assert round_trip(shape.type, value) == value


@seed(20)
@examples
@given(st.recursive(LEAVES, may_be_ambiguous, max_leaves=6), st.data())
def test_every_value_of_any_type_comes_back_equal_or_is_refused(shape, data):
    value = data.draw(shape.values)
    try:
        text = unwrap(Codec(type=shape.type).encode(value))
    except CodecError:
        return
    assert unwrap(Codec(type=shape.type).decode(text)) == value


@seed(20)
@examples
@given(LEAVES, LEAVES, st.data())
def test_a_value_of_the_wrong_type_comes_back_equal_or_is_refused(declared, actual, data):
    value = data.draw(actual.values)
    try:
        text = unwrap(Codec(type=declared.type).encode(value))
    except CodecError:
        return
    assert unwrap(Codec(type=declared.type).decode(text)) == value


@pytest.mark.parametrize("innermost", [Leaf(), Leaf("neither")])
def test_the_work_for_a_recursive_union_grows_with_its_size(innermost, monkeypatch):
    """Counts the objects that decoding builds. A value that does not fit must be refused as quickly."""
    value, built = innermost, []
    for level in range(99):
        value = (Negation, Group)[level % 2](value)
    for kind in (Leaf, Negation, Group):
        monkeypatch.setattr(kind, "__init__", counting(kind.__init__, built))
    codec = Codec(type=Leaf | Negation | Group)
    if innermost == Leaf():
        assert unwrap(codec.decode(unwrap(codec.encode(value)))) == value
        assert len(built) < 3 * 100
    else:
        with pytest.raises(CodecError) as refusal:
            unwrap(codec.encode(value))
        assert len(str(refusal.value)) < 2000


def counting(function, calls):
    def counted(*args, **kwargs):
        calls.append(None)
        function(*args, **kwargs)

    return counted


def test_a_dict_whose_keys_name_no_fields_is_not_taken_for_a_model():
    lenient = pydantic.create_model("Lenient", day=(date, date.min))
    with pytest.raises(CodecError, match="dict would come back as Lenient"):
        unwrap(Codec(type=dict[Fraction, int] | lenient).encode({Fraction(1, 2): 1}))
