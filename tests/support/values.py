"""Types and values for the tests of payloads. `STORED` holds only what 1.0.0 stored correctly."""

import enum
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Final, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID

import attrs
import pydantic

T = TypeVar("T")
UserId = NewType("UserId", int)
TOKEN = UUID("12345678-1234-5678-1234-567812345678")


class Colour(enum.Enum):
    RED = "red"


class Size(enum.StrEnum):
    LARGE = "large"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    token: UUID
    count_: int = 0


class Options(TypedDict):
    due: date
    note: NotRequired[str]


@dataclass
class Box(Generic[T]):
    item: T
    more: list[T] = field(default_factory=list)


@dataclass
class DateBox(Box[date]):
    limit: Final[int] = 3


@attrs.define
class Account:
    _secret: bytes
    pattern: range = attrs.field(converter=lambda value: value, default=None)


@dataclass
class Links:
    self: str
    _next: str | None = None


@dataclass
class Derived:
    """Its constructor sets every field that it does not take."""

    width: int
    area: int = field(init=False)
    log: list[str] = field(init=False, default_factory=list)
    lock: Any = field(init=False, default_factory=Lock, compare=False)

    def __post_init__(self):
        self.area = self.width**2


@dataclass
class Leaf:
    kind: Literal["leaf"] = "leaf"


@dataclass
class Negation:
    operand: "Leaf | Negation | Group"
    kind: Literal["not"] = "not"


@dataclass
class Group:
    operand: "Leaf | Negation | Group"
    kind: Literal["group"] = "group"


class Aliased(pydantic.BaseModel):
    first_name: str = pydantic.Field(alias="firstName")
    born: date | None = None


class WritesAlias(pydantic.BaseModel):
    first_name: str = pydantic.Field(serialization_alias="firstName")


STORED = {
    "json": (None, {"b": [1, None, 1.0, -0.0, 10**30, True], "a": "é🐘\0\ud800"}),
    "untyped collections": (None, [(1, 2), {3}, deque([4]), OrderedDict(a=1), Pair(TOKEN)]),
    "untyped classes": (None, [Derived(2), WritesAlias(first_name="A"), Colour.RED, Size.LARGE, Path("/a"), b"\xff"]),
    "instants": (
        tuple[date, datetime, time],
        (date(2040, 1, 2), datetime(2040, 1, 2, 3, 4, 5, 6, tzinfo=UTC), time(3, 4)),
    ),
    "texts": (tuple[UUID, Decimal, bytes, Path], (TOKEN, Decimal("1.10"), b"\0\xff", Path("a/b"))),
    "enums": (tuple[Colour, Size, Access, Literal[Colour.RED]], (Colour.RED, Size.LARGE, Access(3), Colour.RED)),
    "keys": (
        tuple[dict[int, str], dict[UUID, int], dict[Colour, int], Mapping[bool, None]],
        ({1: "a"}, {TOKEN: 1}, {Colour.RED: 1}, {True: None}),
    ),
    "mappings": (
        tuple[Counter[str], OrderedDict[str, date], defaultdict[str, list[int]]],
        (Counter("aab"), OrderedDict(a=date(2040, 1, 2)), defaultdict(list, a=[1])),
    ),
    "sequences": (tuple[Sequence[int], frozenset[int], deque[int]], ([1], frozenset({2}), deque([3]))),
    "named tuple": (Pair, Pair(TOKEN, 2)),
    "typed dict": (Options, {"due": date(2040, 1, 2), "unknown": 1}),
    "generic": (Box[UUID], Box(TOKEN, [TOKEN])),
    "generic base": (DateBox, DateBox(date(2040, 1, 2))),
    "private attribute": (Account, Account(b"key")),
    "awkward field names": (Links, Links("/a", "/b")),
    "derived fields": (Derived, Derived(3)),
    "tagged union": (Leaf | Negation | Group, Negation(Group(Leaf()))),
    "text beside str": (list[str | bytes | UUID], ["hello"]),
    "key that fits several members": (dict[str | int | Decimal, int], {0: 1}),
    "numbers": (list[int | float | Decimal | None], [1, 1.0, Decimal(1), None]),
    "dates": (list[date | datetime], [date(2040, 1, 2), datetime(2040, 1, 2, tzinfo=UTC)]),
    "notes": (list[Annotated[UserId, "note"]], [7]),
    "model": (list[Aliased], [Aliased(firstName="A", born=date(2001, 2, 3))]),
}
