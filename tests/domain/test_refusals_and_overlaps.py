"""What a refusal says, which member of a union wins, and the documented limits of "equal"."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from pydantic import AwareDatetime, BaseModel, Field, SecretStr

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import CodecError
from alkstore_domain.values.codec import Codec


class Login(BaseModel):
    password: SecretStr


class Hidden(BaseModel):
    token: str | None = Field(None, exclude=True)


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


@dataclass
class Base:
    id: int


class Child(Base):
    pass


class Letter(Enum):
    A = "a"


class Rate(Enum):
    STD = Decimal("0.2")


def round_trip(type_, value):
    codec = Codec(type=type_)
    return unwrap(codec.decode(unwrap(codec.encode(value))))


@pytest.mark.parametrize(
    ("type_", "value", "reason"),
    [
        (Decimal, 0, "expected Decimal, got int"),
        (Login, Login(password="hunter2"), "SecretStr would come back as a different SecretStr @ $.password"),
        (Hidden, Hidden(token="hunter2"), "str would come back as NoneType @ $.token"),
        (list[Base], [Base(1), Child(2)], "Child would come back as Base @ $[1]"),
        (Letter, "a", "str would come back as Letter"),
        (dict, {"a": [Decimal(1)]}, "Decimal would come back as str @ $['a'][0]"),
        (list[int] | set[int], [1], "keep only one of them"),
        (AwareDatetime, datetime.fromisoformat("2026-01-01T00:00"), "timezone"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(type_, value, reason):
    with pytest.raises(CodecError) as refusal:
        unwrap(Codec(type=type_).encode(value))
    assert reason in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("type_", "value"),
    [(Rate, Rate.STD), (AwareDatetime, datetime(2026, 1, 1, tzinfo=UTC)), (Decimal | Fraction, Fraction(1))],
)
def test_a_value_arrives_equal_and_of_its_type(type_, value):
    restored = round_trip(type_, value)
    assert (restored, type(restored)) == (value, type(value))


@pytest.mark.parametrize(
    ("type_", "stored", "expected"),
    [
        (set[str] | Iterable[str], '["a"]', {"a"}),
        (Collection[str] | tuple[str, ...], '["a"]', ("a",)),
        (Fraction | Decimal, '"1"', Decimal(1)),
        (list[Fraction | None] | list[Decimal], '["1"]', [Decimal(1)]),
        (Iterable[str] | tuple[Fraction | str, ...], '["1"]', ("1",)),
        (Rate | Decimal, '"0.2"', Decimal("0.2")),
    ],
)
def test_the_member_that_1_0_0_could_read_wins(type_, stored, expected):
    assert repr(unwrap(Codec(type=type_).decode(stored))) == repr(expected)


def test_unset_fields_arrive_as_set_unless_the_model_is_sent_as_a_dict():
    patch = Patch(name="x")
    assert round_trip(Patch, patch).model_fields_set == {"name", "email"}
    partial = patch.model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert round_trip(Patch, partial).model_fields_set == {"name"}


def test_a_time_in_a_repeated_hour_arrives_as_the_same_instant():
    moment = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert round_trip(datetime, moment).astimezone(UTC) == moment.astimezone(UTC)
