"""Everything that a stream handle does."""

from collections.abc import Iterable
from functools import partial
from typing import Generic, TypeVar

from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.procedures import NotYet, Procedure, then_wake, wait_for
from alkstore_app.services.maintenance import in_batches
from alkstore_domain import streams, validation
from alkstore_domain.decisions import both, unwrap
from alkstore_domain.jobs.claim import MAINTENANCE_BATCH
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.streams import ConsumerStats, StreamEvent
from alkstore_domain.units import Duration
from alkstore_domain.values.codec import Codec

T = TypeVar("T")

_PAGE = 500


class StreamService(Generic[T]):
    def __init__(self, ports: Ports, name: str, codec: Codec[T]) -> None:
        self.name = name
        self.topic = Topic("events", name)
        self._events = ports.events
        self._offsets = ports.offsets
        self._codec = codec

    def publish(self, payloads: Iterable[T], key: str | None, *, numbered: bool) -> Op[list[int] | None]:
        checked = both(self._codec.encode_all(payloads), validation.optional(validation.key, "key", key))
        return self._append(*unwrap(checked), numbered)

    def _append(self, payloads: list[str], key: str | None, numbered: bool) -> Op[list[int] | None]:
        offsets: list[int] = []
        if payloads:
            if numbered:
                offsets = yield from self._events.append(self.name, key, payloads)
            else:
                yield from self._events.append_unnumbered(self.name, key, payloads)
            yield self.topic
        return offsets if numbered else None

    def read(self, after: int, limit: int) -> Op[list[StreamEvent[T]]]:
        return self._read(*unwrap(both(streams.offset("offset", after), validation.count("limit", limit))))

    def _read(self, after: int, limit: int) -> Op[list[StreamEvent[T]]]:
        return [StreamEvent(row, self._codec) for row in (yield from self._events.read(self.name, after, limit))]

    def head(self) -> Op[int]:
        return self._events.head(self.name)

    def save_offset(self, consumer: str, offset: int, expected: int | None) -> Op[bool]:
        return self._offsets.update(unwrap(streams.save_offset(self.name, consumer, offset, expected)))

    def reset_offset(self, consumer: str, offset: int) -> Op[bool]:
        update = unwrap(streams.reset_offset(self.name, consumer, offset))
        return then_wake(self._offsets.update(update), self.topic)

    def get_offset(self, consumer: str) -> Op[int]:
        return self._offsets.get(self.name, unwrap(validation.name("consumer", consumer)))

    def consumers(self) -> Op[dict[str, ConsumerStats]]:
        saved = yield from self._offsets.of_stream(self.name)
        head = yield from self.head()
        return {consumer: streams.consumer_stats(offset, head) for consumer, offset in saved.items()}

    def starting_point(self, consumer: str | None, after: int | None) -> Procedure[int]:
        name, offset = unwrap(
            both(
                validation.optional(validation.name, "consumer", consumer),
                validation.optional(streams.offset, "after", after),
            )
        )
        if offset is not None:
            return offset
        return 0 if name is None else int((yield self.get_offset(name)))

    def next_page(
        self, after: int, timeout: Duration | None, stop: Stop | None = None
    ) -> Procedure[list[StreamEvent[T]]]:
        def poll(_expect_work: bool) -> Op[list[StreamEvent[T]] | NotYet]:
            return (yield from self._read(after, _PAGE)) or NotYet()

        return (yield from wait_for(poll, (self.topic,), unwrap(validation.timeout_s(timeout)), stop=stop)) or []

    def trim(self, offset: int) -> Procedure[int]:
        through = min(unwrap(streams.offset("offset", offset)), (yield self.head()))
        return (yield from in_batches(partial(self._events.trim, self.name, through, MAINTENANCE_BATCH)))
