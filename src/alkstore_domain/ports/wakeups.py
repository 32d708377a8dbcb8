"""Wake-ups tell a waiter to poll now. They are hints: one may be lost, or come for no reason."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, Protocol, TypeAlias


class Topic(NamedTuple):
    kind: Literal["jobs", "results", "events", "locks", "schedules", "channel"]
    name: str


# Called from any thread. The argument has those of the subscriber's topics that the commit is known to match.
WakeCallback: TypeAlias = Callable[[Collection[Topic]], None]


class Wakeups(Protocol):
    @property
    def first_poll_s(self) -> float:
        """How soon after a wake-up a waiter must poll again, because the engine may debounce the next ones."""

    @property
    def names_topics(self) -> bool:
        """Whether a commit wakes only its own topics' subscribers. If not, it wakes all of them, and matches none."""

    def subscribe(self, topics: Collection[Topic], wake: WakeCallback) -> None:
        """Never blocks. `wake` is also called after wake-ups may have been lost, and when the store closes."""

    def unsubscribe(self, wake: WakeCallback) -> None: ...
