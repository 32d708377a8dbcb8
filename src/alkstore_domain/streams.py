"""Streams: their events, and how a consumer's offset may move."""

from datetime import datetime
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from attrs import evolve, field, frozen
from returns.result import Result

from alkstore_domain import validation
from alkstore_domain.decisions import Decision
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
        return self._codec.load(self._row.payload)

    @property
    def created_at(self) -> datetime:
        return to_datetime(self._row.created_at)

    def __repr__(self) -> str:
        return f"StreamEvent(stream={self.stream!r}, offset={self.offset}, key={self.key!r})"


@frozen
class ConsumerStats:
    """A consumer's saved offset, and its `lag`: how far the stream's head is past that."""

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


def offset(label: str, value: object) -> Decision[int]:
    return validation.integer(label, value, low=0)


def save_offset(stream: str, consumer: str, to: int, expected: int | None) -> Decision[OffsetUpdate]:
    """Only forward, and only from `expected` if it is given."""
    return Result.do(
        evolve(update, lowest=start or 0, highest=update.to - 1 if start is None else min(start, update.to - 1))
        for update in reset_offset(stream, consumer, to)
        for start in validation.optional(offset, "expected", expected)
    )


def reset_offset(stream: str, consumer: str, to: int) -> Decision[OffsetUpdate]:
    return Result.do(
        OffsetUpdate(stream, name, target, 0, validation.INT64_MAX)
        for name in validation.name("consumer", consumer)
        for target in offset("offset", to)
    )


def consumer_stats(saved: int, head: int) -> ConsumerStats:
    return ConsumerStats(saved, max(0, head - saved))
