"""Stream handles."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Generic, TypeVar, overload

from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.streams import StreamService
from alkstore_domain.streams import ConsumerStats, StreamEvent
from alkstore_domain.units import Duration

T = TypeVar("T")
S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseStream(Generic[T, S]):
    def __init__(self, service: StreamService[T], runtime: S) -> None:
        self._service = service
        self._runtime: S = runtime

    @property
    def name(self) -> str:
        return self._service.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Stream(_BaseStream[T, Runtime]):
    """A log whose offsets are 1, 2, 3… with no gaps. No reader ever skips a committed event."""

    @overload
    def publish(self, payload: T, *, key: str | None = None, tx: None = None) -> int: ...
    @overload
    def publish(self, payload: T, *, key: str | None = None, tx: object) -> int | None: ...
    def publish(self, payload: T, *, key: str | None = None, tx: object = None) -> int | None:
        """Add an event. Returns its offset, or `None` with `tx=`, since events are numbered after their commit."""
        offsets = self.publish_many((payload,), key=key, tx=tx)
        return offsets[0] if offsets else None

    @overload
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: None = None) -> list[int]: ...
    @overload
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object) -> list[int] | None: ...
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object = None) -> list[int] | None:
        """Add all of the events or none, in order."""
        return self._runtime.run(self._service.publish(payloads, key, numbered=tx is None), tx)

    def read_since(self, offset: int, *, limit: int = 1000) -> list[StreamEvent[T]]:
        """The events after `offset`, ascending."""
        return self._runtime.run(self._service.read(offset, limit))

    def head(self) -> int:
        """The offset of the last committed event, or 0."""
        return self._runtime.run(self._service.head())

    def save_offset(self, consumer: str, offset: int, *, expected: int | None = None, tx: object = None) -> bool:
        """Move a consumer's offset forward. With `expected`, it moves only from there. Returns whether it moved."""
        return self._runtime.run(self._service.save_offset(consumer, offset, expected), tx)

    def get_offset(self, consumer: str, *, tx: object = None) -> int:
        """A consumer's saved offset, or 0."""
        return self._runtime.run(self._service.get_offset(consumer), tx)

    def reset_offset(self, consumer: str, offset: int) -> None:
        """Set a consumer's offset anywhere, backwards too."""
        self._runtime.run(self._service.reset_offset(consumer, offset))

    def consumers(self) -> dict[str, ConsumerStats]:
        """Each consumer's offset and lag, by name."""
        return self._runtime.run(self._service.consumers())

    def subscribe(
        self, consumer: str | None = None, *, after: int | None = None, timeout: Duration | None = None
    ) -> Iterator[StreamEvent[T]]:
        """Yield stored events and then new ones, until `timeout` passes without any.

        It starts after `after`, else after the consumer's saved offset, else at the beginning. It saves no offset.
        """
        position = self._runtime.drive(self._service.starting_point(consumer, after))
        while page := self._runtime.drive(self._service.next_page(position, timeout)):
            for event in page:
                self._runtime.engine.raise_if_closed()
                yield event
            position = page[-1].offset

    def trim_to(self, offset: int) -> int:
        """Delete the events at or below `offset`, and return how many. No offset changes."""
        return self._runtime.drive(self._service.trim(offset))


class AsyncStream(_BaseStream[T, AsyncRuntime]):
    """`Stream`, for asyncio."""

    @overload
    async def publish(self, payload: T, *, key: str | None = None, tx: None = None) -> int: ...
    @overload
    async def publish(self, payload: T, *, key: str | None = None, tx: object) -> int | None: ...
    async def publish(self, payload: T, *, key: str | None = None, tx: object = None) -> int | None:
        """Add an event."""
        offsets = await self.publish_many((payload,), key=key, tx=tx)
        return offsets[0] if offsets else None

    @overload
    async def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: None = None) -> list[int]: ...
    @overload
    async def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object) -> list[int] | None: ...
    async def publish_many(
        self, payloads: Iterable[T], *, key: str | None = None, tx: object = None
    ) -> list[int] | None:
        """Add all of the events or none, in order."""
        return await self._runtime.run(self._service.publish(payloads, key, numbered=tx is None), tx)

    async def read_since(self, offset: int, *, limit: int = 1000) -> list[StreamEvent[T]]:
        """The events after `offset`, ascending."""
        return await self._runtime.run(self._service.read(offset, limit))

    async def head(self) -> int:
        """The offset of the last committed event, or 0."""
        return await self._runtime.run(self._service.head())

    async def save_offset(self, consumer: str, offset: int, *, expected: int | None = None, tx: object = None) -> bool:
        """Move a consumer's offset forward."""
        return await self._runtime.run(self._service.save_offset(consumer, offset, expected), tx)

    async def get_offset(self, consumer: str, *, tx: object = None) -> int:
        """A consumer's saved offset, or 0."""
        return await self._runtime.run(self._service.get_offset(consumer), tx)

    async def reset_offset(self, consumer: str, offset: int) -> None:
        """Set a consumer's offset anywhere, backwards too."""
        await self._runtime.run(self._service.reset_offset(consumer, offset))

    async def consumers(self) -> dict[str, ConsumerStats]:
        """Each consumer's offset and lag, by name."""
        return await self._runtime.run(self._service.consumers())

    async def subscribe(
        self, consumer: str | None = None, *, after: int | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[StreamEvent[T]]:
        """Yield stored events and then new ones, until `timeout` passes without any."""
        position = await self._runtime.drive(self._service.starting_point(consumer, after))
        while page := await self._runtime.drive(self._service.next_page(position, timeout)):
            for event in page:
                self._runtime.engine.raise_if_closed()
                yield event
            position = page[-1].offset

    async def trim_to(self, offset: int) -> int:
        """Delete the events at or below `offset`, and return how many."""
        return await self._runtime.drive(self._service.trim(offset))
