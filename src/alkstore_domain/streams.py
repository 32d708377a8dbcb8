"""Streams: their events, and how a consumer's offset may move."""

from datetime import datetime
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from attrs import field, frozen

from alkstore_domain import validation
from alkstore_domain.decisions import decision
from alkstore_domain.units import Micros, to_datetime
from alkstore_domain.values.codec import Codec

T = TypeVar("T")


class EventRow(NamedTuple):
    stream: str
    offset: int
    key: str | None
    created_at: Micros
    payload: str


@frozen(repr=False)
class StreamEvent(Generic[T]):
    """One event. Its payload is decoded when it is read."""

    _row: EventRow
    _codec: Codec[T] = field(eq=False)

    @property
    def stream(self) -> str:
        return self._row.stream

    @property
    def offset(self) -> int:
        return self._row.offset

    @property
    def key(self) -> str | None:
        return self._row.key

    @cached_property
    def payload(self) -> T:
        return self._codec.decode(self._row.payload)

    @property
    def created_at(self) -> datetime:
        return to_datetime(self._row.created_at)

    def __repr__(self) -> str:
        return f"StreamEvent(stream={self.stream!r}, offset={self.offset}, key={self.key!r})"


@frozen
class ConsumerStats:
    """`lag` is how far the stream's head is past the consumer's offset."""

    offset: int
    lag: int


@frozen
class OffsetUpdate:
    """Store `to` if the stored offset, which is 0 when there is none, lies in `lowest` to `highest`."""

    stream: str
    consumer: str
    to: int
    lowest: int
    highest: int


def offset(label: str, value: object) -> int:
    return validation.integer(label, value, low=0)


@decision
def save_offset(stream: str, consumer: str, to: int, expected: int | None) -> OffsetUpdate:
    """Only forward, and only from `expected` if it is given."""
    consumer, to = validation.name("consumer", consumer), offset("offset", to)
    if expected is None:
        return OffsetUpdate(stream, consumer, to, 0, to - 1)
    expected = offset("expected", expected)
    return OffsetUpdate(stream, consumer, to, expected, min(expected, to - 1))


@decision
def reset_offset(stream: str, consumer: str, to: int) -> OffsetUpdate:
    return OffsetUpdate(stream, validation.name("consumer", consumer), offset("offset", to), 0, validation.INT64_MAX)


def consumer_stats(saved: int, head: int) -> ConsumerStats:
    return ConsumerStats(saved, max(0, head - saved))
