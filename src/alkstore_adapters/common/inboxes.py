"""A store's listeners, by channel."""

from collections.abc import Collection

from alkstore_domain.ports.notifications import Subscriber


class Inboxes:
    """Any thread may `add` and `discard`. The rest is for the one thread that delivers, so nothing needs a lock."""

    def __init__(self) -> None:
        self._wanted: set[Subscriber] = set()
        self._changed = False
        self._live: set[Subscriber] = set()
        self._arrivals: set[Subscriber] = set()
        self._by_channel: dict[str, set[Subscriber]] = {}

    def add(self, inbox: Subscriber) -> None:
        self._wanted.add(inbox)
        self._changed = True

    def discard(self, inbox: Subscriber) -> None:
        self._wanted.discard(inbox)
        self._changed = True

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def ring_all(self) -> None:
        for inbox in self._wanted.copy():
            inbox.wake()

    def arrivals(self) -> Collection[Subscriber]:
        """Those that wait to go live. Deliver everything that is already committed, and then `admit` them."""
        if self._changed:
            self._changed = False
            wanted = self._wanted.copy()
            for inbox in self._live - wanted:
                self._drop(inbox)
            self._arrivals = wanted - self._live
        return self._arrivals

    def admit(self) -> None:
        arrivals, self._arrivals = self._arrivals, set()
        for inbox in arrivals:
            self._live.add(inbox)
            for channel in inbox.channels:
                self._by_channel.setdefault(channel, set()).add(inbox)
            inbox.opened()

    def channels(self) -> set[str]:
        return {*self._by_channel, *(channel for inbox in self._arrivals for channel in inbox.channels)}

    def any_live(self) -> bool:
        return bool(self._live)

    def deliver(self, channel: str, payload: str) -> None:
        for inbox in self._by_channel.get(channel, ()):
            inbox.deliver(channel, payload)

    def missed(self) -> None:
        for inbox in self._live:
            inbox.missed()

    def _drop(self, inbox: Subscriber) -> None:
        self._live.discard(inbox)
        for channel in inbox.channels:
            listening = self._by_channel.get(channel, set())
            listening.discard(inbox)
            if not listening:
                self._by_channel.pop(channel, None)
