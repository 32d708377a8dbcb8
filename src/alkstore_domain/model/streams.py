"""The model's commands on streams."""

from collections.abc import Sequence

from attrs import frozen

from alkstore_domain.model.state import State, StreamState
from alkstore_domain.streams import EventRow, OffsetUpdate
from alkstore_domain.units import Micros


def stream_state(state: State, stream: str) -> StreamState:
    return state.streams.get(stream) or StreamState()


def _with_stream(state: State, stream: str, changed: StreamState) -> State:
    return state._replace(streams=state.streams.insert(stream, changed))


@frozen
class Publish:
    stream: str
    key: str | None
    payloads: Sequence[str]

    def apply(self, state: State, now: Micros) -> tuple[State, list[int]]:
        head, events, offsets = stream_state(state, self.stream)
        added = [EventRow(self.stream, n, self.key, now, payload) for n, payload in enumerate(self.payloads, head + 1)]
        grown = StreamState(head + len(added), (*events, *added), offsets)
        return _with_stream(state, self.stream, grown), [event.offset for event in added]


@frozen
class Read:
    stream: str
    after: int
    limit: int

    def apply(self, state: State, now: Micros) -> tuple[State, list[EventRow]]:
        later = [event for event in stream_state(state, self.stream).events if event.offset > self.after]
        return state, later[: max(0, self.limit)]


@frozen
class Trim:
    stream: str
    through: int

    def apply(self, state: State, now: Micros) -> tuple[State, int]:
        before = stream_state(state, self.stream)
        kept = tuple(event for event in before.events if event.offset > self.through)
        return _with_stream(state, self.stream, before._replace(events=kept)), len(before.events) - len(kept)


@frozen
class UpdateOffset:
    update: OffsetUpdate

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        update, before = self.update, stream_state(state, self.update.stream)
        if not update.lowest <= (before.offsets.get(update.consumer) or 0) <= update.highest:
            return state, False
        moved = before._replace(offsets=before.offsets.insert(update.consumer, update.to))
        return _with_stream(state, update.stream, moved), True
