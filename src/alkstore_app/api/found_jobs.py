"""What `store.find_jobs` returns."""

import math
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, TypeVar

from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.jobs.bulk import change_all
from alkstore_app.services.jobs.scan import Scan
from alkstore_app.services.jobs.search import count
from alkstore_domain.jobs.job import Job
from alkstore_domain.jobs.search import JobFilter

S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseFoundJobs(Generic[S]):
    def __init__(self, wanted: JobFilter, runtime: S) -> None:
        self._wanted = wanted
        self._runtime: S = runtime
        self._ports, self._codec = runtime.ports, runtime.codec()


class FoundJobs(_BaseFoundJobs[Runtime]):
    """The jobs that match a filter. Iterate for them, newest first. Each use searches afresh."""

    def __iter__(self) -> Iterator[Job[Any]]:
        scan = Scan(self._ports, self._wanted)
        while not scan.finished:
            for row in self._runtime.drive(scan.step()):
                yield Job(row, self._codec)

    def count(self) -> int:
        """How many jobs match."""
        return self._runtime.drive(count(Scan(self._ports, self._wanted), math.inf)).jobs

    def requeue(self) -> int:
        """Give the dead ones a fresh start. Like the other changes, it returns how many jobs it changed."""
        return self._runtime.drive(change_all(self._ports, self._wanted, "requeue"))

    def cancel(self) -> int:
        """Delete the pending and processing ones. A handler that has started may run to its end."""
        return self._runtime.drive(change_all(self._ports, self._wanted, "cancel"))

    def run_now(self) -> int:
        """Make the pending ones that are not yet due, due now."""
        return self._runtime.drive(change_all(self._ports, self._wanted, "run_now"))

    def purge(self) -> int:
        """Delete them all, whatever their state."""
        return self._runtime.drive(change_all(self._ports, self._wanted, "purge"))


class AsyncFoundJobs(_BaseFoundJobs[AsyncRuntime]):
    """`FoundJobs`, for asyncio. Iterate with `async for`."""

    async def __aiter__(self) -> AsyncIterator[Job[Any]]:
        scan = Scan(self._ports, self._wanted)
        while not scan.finished:
            for row in await self._runtime.drive(scan.step()):
                yield Job(row, self._codec)

    async def count(self) -> int:
        """How many jobs match."""
        return (await self._runtime.drive(count(Scan(self._ports, self._wanted), math.inf))).jobs

    async def requeue(self) -> int:
        """Give the dead ones a fresh start."""
        return await self._runtime.drive(change_all(self._ports, self._wanted, "requeue"))

    async def cancel(self) -> int:
        """Delete the pending and processing ones."""
        return await self._runtime.drive(change_all(self._ports, self._wanted, "cancel"))

    async def run_now(self) -> int:
        """Make the pending ones that are not yet due, due now."""
        return await self._runtime.drive(change_all(self._ports, self._wanted, "run_now"))

    async def purge(self) -> int:
        """Delete them all, whatever their state."""
        return await self._runtime.drive(change_all(self._ports, self._wanted, "purge"))
