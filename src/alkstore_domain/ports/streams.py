"""The storage of streams."""

from collections.abc import Sequence
from typing import Protocol

from alkstore_domain.monitoring.consumers import ConsumerProblems
from alkstore_domain.ports.runner import Op
from alkstore_domain.streams import EventRow, OffsetUpdate


class Events(Protocol):
    """Whatever reads sees every event that was committed before it began, numbered with no gaps."""

    def append(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[list[int]]:
        """In a transaction of our own. Returns the offsets."""

    def append_unnumbered(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[None]:
        """In the caller's transaction, which may stay open for long and so must not lock the stream's head."""

    def read(self, stream: str, after: int, limit: int) -> Op[list[EventRow]]: ...
    def head(self, stream: str) -> Op[int]: ...

    def trim(self, stream: str, through: int, limit: int) -> Op[int]:
        """Delete the oldest events, up to offset `through`."""


class Offsets(Protocol):
    def update(self, update: OffsetUpdate) -> Op[bool]: ...
    def get(self, stream: str, consumer: str) -> Op[int]: ...
    def of_stream(self, stream: str) -> Op[dict[str, int]]: ...

    def problems(self, stream: str) -> Op[dict[str, tuple[int, ConsumerProblems]]]:
        """Each consumer that has begun, with its offset."""

    def record_problems(self, stream: str, consumer: str, problems: ConsumerProblems) -> Op[None]:
        """A consumer that has no offset is given 0."""
