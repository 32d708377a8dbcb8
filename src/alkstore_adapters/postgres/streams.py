"""Events that are published in a caller's transaction are staged, and numbered after their commit.

A sequence would let a reader skip an event that commits late, and a lock held until the caller's commit would
stall every other publisher. So whoever next reads or publishes numbers them, under a lock that is held briefly.
"""

from collections.abc import Sequence

from alkstore_adapters.common.port import chunks
from alkstore_adapters.common.streams import SqlEvents
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.streams import EventRow

_NUMBERED_AT_ONCE = 5000


class PostgresEvents(SqlEvents):
    def append(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[list[int]]:
        yield from self._number_committed(stream)
        return (yield from super().append(stream, key, payloads))

    def append_unnumbered(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[None]:
        parts = list(chunks(payloads))
        if len(parts) > 1:
            yield ATOMIC
        for part in parts:
            yield self._sql["stage_events"](stream=stream, key=key, payloads=self._pack(part))

    def read(self, stream: str, after: int, limit: int) -> Op[list[EventRow]]:
        yield from self._number_committed(stream)
        return (yield from super().read(stream, after, limit))

    def head(self, stream: str) -> Op[int]:
        yield from self._number_committed(stream)
        return (yield from super().head(stream))

    def _number_committed(self, stream: str) -> Op[None]:
        ((any_staged,),) = yield self._sql["any_staged"](stream=stream)
        if not any_staged:
            return
        yield ATOMIC
        head = yield from self._reserve(stream, 0)
        count = _NUMBERED_AT_ONCE
        while count == _NUMBERED_AT_ONCE:
            count = yield self._sql["number_staged"](stream=stream, after=head, n=_NUMBERED_AT_ONCE)
            if count:
                head = yield from self._reserve(stream, count)
