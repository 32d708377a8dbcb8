"""Who is waiting for what, and whether the store is still open."""

from collections.abc import Collection

from alkstore_adapters.common.forking import catch_up
from alkstore_adapters.common.inboxes import Inboxes
from alkstore_domain.errors import Closed
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback


class Hub:
    """Takes no lock, so a fork cannot leave one held: each change is a single atomic dict operation."""

    def __init__(self) -> None:
        self.closed_because: str | None = None
        self.inboxes = Inboxes()
        self._subscribers: dict[WakeCallback, Collection[Topic]] = {}

    def check_open(self) -> None:
        """Every call passes here before it touches a connection, so this is where a child notices its fork."""
        catch_up()
        if self.closed_because is not None:
            raise Closed(self.closed_because)

    def close(self, reason: str) -> None:
        catch_up()  # or a child whose first call is `close` would close its parent's connections
        self.closed_because = self.closed_because or reason
        self.ring_all()
        self.inboxes.ring_all()

    def subscribe(self, topics: Collection[Topic], ring: WakeCallback) -> None:
        catch_up()
        self._subscribers[ring] = topics

    def connect(self, inbox: Subscriber) -> None:
        catch_up()
        self.inboxes.add(inbox)

    def unsubscribe(self, ring: WakeCallback) -> None:
        self._subscribers.pop(ring, None)

    def has_subscribers(self) -> bool:
        return bool(self._subscribers or self.inboxes)

    def topics(self) -> set[Topic]:
        return {topic for topics in self._subscribers.copy().values() for topic in topics}

    def ring(self, rung: set[Topic], *, named: bool) -> None:
        for ring, topics in self._subscribers.copy().items():
            if not rung.isdisjoint(topics):
                ring(named)

    def ring_all(self) -> None:
        for ring in self._subscribers.copy():
            ring(False)


CLOSED_BY_USER = "the store is closed; open a new one"
