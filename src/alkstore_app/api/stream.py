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
        """Returns the offset. With `tx=` there is none yet: events are numbered after their commit."""
        offsets = self.publish_many((payload,), key=key, tx=tx)
        return offsets[0] if offsets else None

    @overload
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: None = None) -> list[int]: ...
    @overload
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object) -> list[int] | None: ...
    def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object = None) -> list[int] | None:
        """All of the events or none, in order."""
        return self._runtime.run(self._service.publish(payloads, key, numbered=tx is None), tx)

    def read_since(self, offset: int, *, limit: int = 1000) -> list[StreamEvent[T]]:
        """The events after `offset`, ascending."""
        return self._runtime.run(self._service.read(offset, limit))

    def head(self) -> int:
        """The offset of the last committed event, or 0."""
        return self._runtime.run(self._service.head())

    def save_offset(self, consumer: str, offset: int, *, expected: int | None = None, tx: object = None) -> bool:
        """Returns whether it moved: only forward, and only from `expected` if that is given."""
        return self._runtime.run(self._service.save_offset(consumer, offset, expected), tx)

    def get_offset(self, consumer: str, *, tx: object = None) -> int:
        return self._runtime.run(self._service.get_offset(consumer), tx)

    def reset_offset(self, consumer: str, offset: int) -> None:
        """Set it anywhere, backwards too."""
        self._runtime.run(self._service.reset_offset(consumer, offset))

    def consumers(self) -> dict[str, ConsumerStats]:
        return self._runtime.run(self._service.consumers())

    def subscribe(
        self, consumer: str | None = None, *, after: int | None = None, timeout: Duration | None = None
    ) -> Iterator[StreamEvent[T]]:
        """From `after`, else the consumer's saved offset, else 0; then live, until `timeout` passes with no event.

        It never saves an offset.
        """
        position = self._runtime.drive(self._service.starting_point(consumer, after))
        while page := self._runtime.drive(self._service.next_page(position, timeout)):
            for event in page:
                self._runtime.engine.check_open()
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
        offsets = await self.publish_many((payload,), key=key, tx=tx)
        return offsets[0] if offsets else None

    @overload
    async def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: None = None) -> list[int]: ...
    @overload
    async def publish_many(self, payloads: Iterable[T], *, key: str | None = None, tx: object) -> list[int] | None: ...
    async def publish_many(
        self, payloads: Iterable[T], *, key: str | None = None, tx: object = None
    ) -> list[int] | None:
        return await self._runtime.run(self._service.publish(payloads, key, numbered=tx is None), tx)

    async def read_since(self, offset: int, *, limit: int = 1000) -> list[StreamEvent[T]]:
        return await self._runtime.run(self._service.read(offset, limit))

    async def head(self) -> int:
        return await self._runtime.run(self._service.head())

    async def save_offset(self, consumer: str, offset: int, *, expected: int | None = None, tx: object = None) -> bool:
        return await self._runtime.run(self._service.save_offset(consumer, offset, expected), tx)

    async def get_offset(self, consumer: str, *, tx: object = None) -> int:
        return await self._runtime.run(self._service.get_offset(consumer), tx)

    async def reset_offset(self, consumer: str, offset: int) -> None:
        await self._runtime.run(self._service.reset_offset(consumer, offset))

    async def consumers(self) -> dict[str, ConsumerStats]:
        return await self._runtime.run(self._service.consumers())

    async def subscribe(
        self, consumer: str | None = None, *, after: int | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[StreamEvent[T]]:
        position = await self._runtime.drive(self._service.starting_point(consumer, after))
        while page := await self._runtime.drive(self._service.next_page(position, timeout)):
            for event in page:
                self._runtime.engine.check_open()
                yield event
            position = page[-1].offset

    async def trim_to(self, offset: int) -> int:
        return await self._runtime.drive(self._service.trim(offset))
