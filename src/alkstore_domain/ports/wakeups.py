"""How waiters hear that it is worth looking again."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, Protocol, TypeAlias


class Topic(NamedTuple):
    kind: Literal["jobs", "results", "events", "locks", "schedules", "channel"]
    name: str


# Called from any thread. The argument says whether the commit is known to concern the subscriber's topics.
WakeCallback: TypeAlias = Callable[[bool], None]


class Wakeups(Protocol):
    @property
    def first_poll_s(self) -> float:
        """How soon after a hint a waiter must look again, because further hints may be withheld."""

    def subscribe(self, topics: Collection[Topic], ring: WakeCallback) -> None:
        """Never blocks. `ring` is also called after a gap in the hints, and when the store closes."""

    def unsubscribe(self, ring: WakeCallback) -> None: ...
