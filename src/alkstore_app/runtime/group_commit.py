"""Group commit: the tasks of one event loop write their rows in one operation, and each waits for that commit."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any

from alkstore_app.runtime.deferred import asyncio
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.ports.runner import AsyncRunner, Op


class GroupCommit:
    """The first task to come writes for all that join it before the previous batch has committed. No timer is used."""

    def __init__(self, runner: AsyncRunner, write: Callable[[Sequence[Any]], Op[Container[int]]]) -> None:
        self._runner = runner
        self._write = write
        self._writing = asyncio.Lock()
        self._next: dict[asyncio.Future[bool], Any] = {}

    async def add(self, item: object) -> bool:
        """Whether the item is known to be committed."""
        committed: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._next[committed] = item
        if len(self._next) == 1:
            await self._write_batch(self._next)
        return await committed

    async def _write_batch(self, batch: "dict[asyncio.Future[bool], Any]") -> None:
        written: Container[int] = ()
        try:
            await asyncio.sleep(0)  # the other tasks that are ready to run can join
            async with self._writing:
                self._next = {}
                # After an error each task writes by itself, so that only those which it concerns see it.
                with suppress(AlkstoreError):
                    written = await self._runner.run(self._write(list(batch.values())))
        finally:
            if self._next is batch:  # this task was cancelled before its turn
                self._next = {}
            for position, committed in enumerate(batch):
                if not committed.cancelled():
                    committed.set_result(position in written)
