"""Lock handles."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic, TypeVar

from alkstore_app.services.locks import LockService
from alkstore_app.shells import AsyncShell, Shell
from alkstore_domain.timing import Duration

S = TypeVar("S", Shell, AsyncShell)


class _BaseLock(Generic[S]):
    def __init__(self, service: LockService, shell: S) -> None:
        self._service = service
        self._shell: S = shell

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


class Lock(_BaseLock[Shell]):
    """Each call returns whether the lock was still held."""

    def renew(self, ttl: Duration) -> bool:
        return self._shell.drive(self._service.renew(ttl))

    def release(self) -> bool:
        return self._shell.drive(self._service.release())


class AsyncLock(_BaseLock[AsyncShell]):
    """`Lock`, for asyncio."""

    async def renew(self, ttl: Duration) -> bool:
        return await self._shell.drive(self._service.renew(ttl))

    async def release(self) -> bool:
        return await self._shell.drive(self._service.release())


@contextmanager
def holding(service: LockService, timeout: Duration | None, shell: Shell) -> Iterator[Lock]:
    shell.drive(service.enter(timeout))
    try:
        with service.renewed_by(shell.renewer):
            yield Lock(service, shell)
    except BaseException:
        shell.drive(service.abandon())
        raise
    shell.drive(service.leave())


@asynccontextmanager
async def aholding(service: LockService, timeout: Duration | None, shell: AsyncShell) -> AsyncIterator[AsyncLock]:
    await shell.drive(service.enter(timeout))
    try:
        with service.renewed_by(shell.renewer):
            yield AsyncLock(service, shell)
    except BaseException:
        await shell.drive(service.abandon())
        raise
    await shell.drive(service.leave())
