"""Whether a store is open, and who is waiting on it.

Nothing here takes a lock, so a fork cannot leave one held. Each shared change is one atomic dict or set operation.
"""

from collections.abc import Callable, Collection

from alkstore_adapters.common.forking import finish_fork
from alkstore_domain.errors import Closed
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback


class Lifecycle:
    def __init__(self) -> None:
        self.closed_because: str | None = None
        self.on_close: list[Callable[[], None]] = []

    def check_open(self) -> None:
        """Every call runs this before it touches a connection, so this is where a child process notices the fork."""
        finish_fork()
        self.raise_if_closed()

    def raise_if_closed(self) -> None:
        if self.closed_because is not None:
            raise Closed(self.closed_because)

    def close(self, reason: str = "the store is closed; open a new one") -> None:
        finish_fork()  # otherwise a child whose first call is `close` would close its parent's connections
        self.closed_because = self.closed_because or reason
        for callback in self.on_close:
            callback()


class WaiterRegistry:
    """The waiters and the listeners. Each engine adds the thread that wakes them."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        self.channels = ChannelRegistry()
        self._waiters: dict[WakeCallback, Collection[Topic]] = {}
        lifecycle.on_close += [self.wake_all, self.channels.wake_all]

    def subscribe(self, topics: Collection[Topic], wake: WakeCallback) -> None:
        finish_fork()
        self._waiters[wake] = topics

    def unsubscribe(self, wake: WakeCallback) -> None:
        self._waiters.pop(wake, None)

    def connect(self, subscriber: Subscriber) -> None:
        finish_fork()
        self.channels.wanted.add(subscriber)

    def disconnect(self, subscriber: Subscriber) -> None:
        self.channels.wanted.discard(subscriber)

    def is_waiting(self) -> bool:
        return bool(self._waiters or self.channels.wanted)

    def topics(self) -> set[Topic]:
        return {topic for topics in self._waiters.copy().values() for topic in topics}

    def wake(self, topics: set[Topic], *, matched: bool) -> None:
        for wake, wanted in self._waiters.copy().items():
            if not topics.isdisjoint(wanted):
                wake(topics.intersection(wanted) if matched else ())

    def wake_all(self) -> None:
        for wake in self._waiters.copy():
            wake(())


class ChannelRegistry:
    """The subscribers, by channel. Any thread may change `wanted`. Only the thread that delivers changes the rest."""

    def __init__(self) -> None:
        self.wanted: set[Subscriber] = set()
        self.live: set[Subscriber] = set()
        self._pending: set[Subscriber] = set()
        self._by_channel: dict[str, set[Subscriber]] = {}

    def wake_all(self) -> None:
        for subscriber in self.wanted.copy():
            subscriber.wake()

    def pending(self) -> Collection[Subscriber]:
        """The subscribers that are not live yet. Deliver everything that is already committed, and then `admit`."""
        wanted = self.wanted.copy()
        for subscriber in self.live - wanted:
            self._drop(subscriber)
        self._pending = wanted - self.live
        return self._pending

    def admit(self) -> None:
        pending, self._pending = self._pending, set()
        for subscriber in pending:
            self.live.add(subscriber)
            for channel in subscriber.channels:
                self._by_channel.setdefault(channel, set()).add(subscriber)
            subscriber.opened()

    def names(self) -> set[str]:
        return {*self._by_channel, *(channel for subscriber in self._pending for channel in subscriber.channels)}

    def deliver(self, channel: str, payload: str) -> None:
        for subscriber in self._by_channel.get(channel, ()):
            subscriber.deliver(channel, payload)

    def missed(self) -> None:
        for subscriber in self.live:
            subscriber.missed()

    def _drop(self, subscriber: Subscriber) -> None:
        self.live.discard(subscriber)
        for channel in set(subscriber.channels):
            self._by_channel[channel].discard(subscriber)
            if not self._by_channel[channel]:
                del self._by_channel[channel]
