"""Sending notifications, and delivering them to listeners."""

from collections.abc import Collection
from typing import Protocol

from alkstore_domain.notifications import Notification
from alkstore_domain.ports.runner import Op


class Notifier(Protocol):
    def send(self, notification: Notification) -> Op[None]: ...

    def prune(self) -> Op[None]:
        """Delete whatever was stored to deliver notifications that are now old."""


class Subscriber(Protocol):
    """One listener. Its methods are called on the engine's thread, and must not block."""

    @property
    def channels(self) -> Collection[str]: ...

    def opened(self) -> None:
        """Every notification that commits from now on will be delivered, and none from before."""

    def deliver(self, channel: str, payload: str) -> None: ...

    def missed(self) -> None:
        """Some notifications may not have been delivered."""

    def wake(self) -> None:
        """The store has closed."""


class Subscriptions(Protocol):
    """Neither call blocks."""

    def connect(self, subscriber: Subscriber) -> None: ...
    def disconnect(self, subscriber: Subscriber) -> None: ...
