"""Notifications: what may be sent, and what a listener gets."""

from functools import cached_property
from typing import Any

from attrs import field, frozen
from returns.result import Failure

from alkstore_domain import validation
from alkstore_domain.decisions import Decision
from alkstore_domain.errors import PayloadTooLarge
from alkstore_domain.values.codec import Codec

# Pinned. It is Postgres's limit, and SQLite has the same so that a program can move between them.
TOO_LARGE = 8000


@frozen
class Notification:
    channel: str
    payload: str


def notification(channel: str, payload: str) -> Decision[Notification]:
    if len(payload) >= TOO_LARGE:
        size = f"the notification is {len(payload)} bytes encoded, and must be under {TOO_LARGE}"
        return Failure(PayloadTooLarge(f"{size}; send an id, or publish to a stream"))
    return validation.name("channel", channel).map(lambda name: Notification(name, payload))


@frozen
class Wake:
    """One notification. If `missed`, some on this channel may have been lost: read your state again."""

    channel: str
    _encoded: str = field(repr=False)
    _codec: Codec[Any] = field(eq=False, repr=False)
    missed: bool = False

    @cached_property
    def payload(self) -> Any:
        return self._codec.load(self._encoded)
