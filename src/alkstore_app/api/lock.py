"""Lock handles."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic, TypeVar

from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.locks import LockService
from alkstore_domain.units import Duration

S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseLock(Generic[S]):
    def __init__(self, service: LockService, runtime: S) -> None:
        self._service = service
        self._runtime: S = runtime

    @property
    def name(self) -> str:
        return self._service.lease.name

    @property
    def fence(self) -> int:
        """Greater than that of every earlier holder. A resource that remembers it can refuse a stale one."""
        return self._service.fence

    @property
    def lost(self) -> bool:
        """Whether someone else is known to have taken it."""
        return self._service.lost

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, fence={self.fence})"


class Lock(_BaseLock[Runtime]):
    """A lock that was acquired. Each call returns whether it was still held."""

    def renew(self, ttl: Duration) -> bool:
        """Hold it until now + `ttl`."""
        return self._runtime.drive(self._service.renew(ttl))

    def release(self) -> bool:
        """Give it up."""
        return self._runtime.drive(self._service.release())


class AsyncLock(_BaseLock[AsyncRuntime]):
    """`Lock`, for asyncio."""

    async def renew(self, ttl: Duration) -> bool:
        """Hold it until now + `ttl`."""
        return await self._runtime.drive(self._service.renew(ttl))

    async def release(self) -> bool:
        """Give it up."""
        return await self._runtime.drive(self._service.release())


@contextmanager
def holding(service: LockService, timeout: Duration | None, runtime: Runtime) -> Iterator[Lock]:
    runtime.drive(service.enter(timeout))
    try:
        with service.renewed_by(runtime.renewer):
            yield Lock(service, runtime)
    except BaseException:
        runtime.drive(service.abandon())
        raise
    runtime.drive(service.leave())


@asynccontextmanager
async def aholding(service: LockService, timeout: Duration | None, runtime: AsyncRuntime) -> AsyncIterator[AsyncLock]:
    await runtime.drive(service.enter(timeout))
    try:
        with service.renewed_by(runtime.renewer):
            yield AsyncLock(service, runtime)
    except BaseException:
        await runtime.drive(service.abandon())
        raise
    await runtime.drive(service.leave())
