"""Notifications: what may be sent, and what a listener gets."""

from functools import cached_property
from typing import Any

from attrs import field, frozen

from alkstore_domain import validation
from alkstore_domain.decisions import decision
from alkstore_domain.errors import PayloadTooLarge
from alkstore_domain.values.codec import Codec

# Pinned. It is Postgres's limit, and SQLite has the same so that a program can move between them.
TOO_LARGE = 8000


@frozen
class Notification:
    channel: str
    payload: str


@decision
def notification(channel: str, payload: str) -> Notification:
    if len(payload) >= TOO_LARGE:
        raise PayloadTooLarge(
            f"the notification is {len(payload)} bytes encoded, and must be under {TOO_LARGE};"
            " send an id, or publish to a stream"
        )
    return Notification(validation.name("channel", channel), payload)


@frozen
class Wake:
    """One notification. If `missed`, some on this channel may have been lost: read your state again."""

    channel: str
    _encoded: str = field(repr=False)
    _codec: Codec[Any] = field(eq=False, repr=False)
    missed: bool = False

    @cached_property
    def payload(self) -> Any:
        return self._codec.decode(self._encoded)
