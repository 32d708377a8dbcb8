"""Listeners. They share their store's one watcher or connection, and have no thread of their own."""

import weakref
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.notifications import NotificationBuffer
from alkstore_domain.notifications import Wake
from alkstore_domain.units import Duration

S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseListener(Generic[S]):
    def __init__(self, buffer: NotificationBuffer, runtime: S) -> None:
        self._buffer = buffer
        self._runtime: S = runtime
        self._close: Callable[[], object] = weakref.finalize(self, buffer.close)


class Listener(_BaseListener[Runtime]):
    """A context manager, and an iterator of `Wake` that ends when the listener is closed."""

    def recv(self, *, timeout: Duration | None = None) -> Wake | None:
        """The next notification, or `None` after `timeout`."""
        return self._runtime.drive(self._buffer.receive(timeout))

    def close(self) -> None:
        """Stop listening."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Wake:
        if (wake := self._runtime.drive(self._buffer.receive_until_closed())) is None:
            raise StopIteration
        return wake


class AsyncListener(_BaseListener[AsyncRuntime]):
    """`Listener`, for asyncio."""

    async def recv(self, *, timeout: Duration | None = None) -> Wake | None:
        """The next notification, or `None` after `timeout`."""
        return await self._runtime.drive(self._buffer.receive(timeout))

    async def close(self) -> None:
        """Stop listening."""
        self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Wake:
        if (wake := await self._runtime.drive(self._buffer.receive_until_closed())) is None:
            raise StopAsyncIteration
        return wake
