"""Streams' events, and their consumers' offsets."""

import json
from collections.abc import Callable, Sequence

from attrs import asdict, frozen
from cattrs import Converter

from alkstore_adapters.common.repositories.base import Repository, chunks
from alkstore_domain.monitoring.consumers import ConsumerProblems
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.streams import EventRow, OffsetUpdate

_converter = Converter()


@frozen
class SqlEvents(Repository):
    """Numbers events as they are written. That is enough for an engine that has one writer at a time."""

    # Makes the one parameter that the engine's `insert_events` reads its payloads from.
    _pack: Callable[[Sequence[str]], str]

    def append(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[list[int]]:
        yield ATOMIC
        head = yield from self._reserve(stream, len(payloads))
        if len(payloads) == 1:  # quicker than packing it for the database to unpack
            yield self._sql["insert_event"](stream=stream, key=key, place=head, payload=payloads[0])
            return [head]
        after = head - len(payloads)
        for part in chunks(payloads):
            yield self._sql["insert_events"](stream=stream, key=key, after=after, payloads=self._pack(part))
            after += len(part)
        return list(range(head - len(payloads) + 1, head + 1))

    def append_unnumbered(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[None]:
        yield from self.append(stream, key, payloads)

    def read(self, stream: str, after: int, limit: int) -> Op[list[EventRow]]:
        return list(map(EventRow._make, (yield self._sql["read_events"](stream=stream, after=after, n=limit))))

    def head(self, stream: str) -> Op[int]:
        rows = yield self._sql["stream_head"](stream=stream)
        return int(rows[0][0]) if rows else 0

    def trim(self, stream: str, through: int, limit: int) -> Op[int]:
        return int((yield self._sql["trim_events"](stream=stream, through=through, n=limit)))

    def _reserve(self, stream: str, count: int) -> Op[int]:
        """Returns the new head."""
        ((head,),) = yield self._sql["reserve_offsets"](stream=stream, count=count)
        return int(head)


class SqlOffsets(Repository):
    def update(self, update: OffsetUpdate) -> Op[bool]:
        # A consumer that has no row is at offset 0.
        query = self._sql["upsert_offset"] if update.lowest <= 0 <= update.highest else self._sql["update_offset"]
        return bool((yield query(**asdict(update))))

    def get(self, stream: str, consumer: str) -> Op[int]:
        rows = yield self._sql["get_offset"](stream=stream, consumer=consumer)
        return int(rows[0][0]) if rows else 0

    def of_stream(self, stream: str) -> Op[dict[str, int]]:
        return dict((yield self._sql["stream_offsets"](stream=stream)))

    def problems(self, stream: str) -> Op[dict[str, tuple[int, ConsumerProblems]]]:
        rows = yield self._sql["consumer_problems"](stream=stream)
        return {
            name: (
                saved,
                ConsumerProblems() if text is None else _converter.structure(json.loads(text), ConsumerProblems),
            )
            for name, saved, text in rows
        }

    def record_problems(self, stream: str, consumer: str, problems: ConsumerProblems) -> Op[None]:
        # ASCII-escaped, so that a database in any encoding can store the error.
        yield self._sql["record_consumer_problems"](
            stream=stream, consumer=consumer, problems=json.dumps(asdict(problems))
        )
