"""The model's operations on streams."""

from collections.abc import Sequence

from attrs import frozen

from alkstore_domain.model.state import Log, State
from alkstore_domain.streams import EventRow, OffsetUpdate
from alkstore_domain.units import Micros


def log(state: State, stream: str) -> Log:
    return state.logs.get(stream) or Log()


def _with_log(state: State, stream: str, changed: Log) -> State:
    return state._replace(logs=state.logs.insert(stream, changed))


@frozen
class Publish:
    stream: str
    key: str | None
    payloads: Sequence[str]

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, list[int]]:
        head, events, offsets = log(state, self.stream)
        added = [EventRow(self.stream, n, self.key, now, payload) for n, payload in enumerate(self.payloads, head + 1)]
        grown = Log(head + len(added), (*events, *added), offsets)
        return _with_log(state, self.stream, grown), [event.offset for event in added]


@frozen
class Read:
    stream: str
    after: int
    limit: int

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, list[EventRow]]:
        later = [event for event in log(state, self.stream).events if event.offset > self.after]
        return state, later[: max(0, self.limit)]


@frozen
class Trim:
    stream: str
    through: int

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, int]:
        before = log(state, self.stream)
        kept = tuple(event for event in before.events if event.offset > self.through)
        return _with_log(state, self.stream, before._replace(events=kept)), len(before.events) - len(kept)


@frozen
class MoveOffset:
    advance: OffsetUpdate

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        advance, before = self.advance, log(state, self.advance.stream)
        if not advance.lowest <= (before.offsets.get(advance.consumer) or 0) <= advance.highest:
            return state, False
        moved = before._replace(offsets=before.offsets.insert(advance.consumer, advance.to))
        return _with_log(state, advance.stream, moved), True
