"""The store: what `alkstore.open` returns, and where every handle comes from."""

from typing import Any, Generic, Self, TypeVar, Unpack, overload

from alkstore_app.queues import AsyncQueue, Queue
from alkstore_app.services.queues import QueueService, all_stats
from alkstore_app.services.upkeep import maintain
from alkstore_app.shells import AsyncShell, Shell
from alkstore_app.transactions import AsyncTransaction, Transaction
from alkstore_domain import checks
from alkstore_domain.codec import Codec
from alkstore_domain.jobs import QueueStats
from alkstore_domain.options import QueueOpts, stamp
from alkstore_domain.results import accepted

T = TypeVar("T")
S = TypeVar("S", Shell, AsyncShell)


class _BaseStore(Generic[S]):
    def __init__(self, shell: S) -> None:
        self._shell: S = shell
        self._ports = shell.ports

    def _codec(self, type_: object) -> Codec[Any]:
        return Codec(self._shell.settings.converter, type_)

    def _queue(self, name: str, type_: object, options: QueueOpts) -> QueueService[Any]:
        stamps = accepted(stamp(**options))
        return QueueService(self._ports, checks.name("queue name", name), stamps, self._codec(type_))


class Store(_BaseStore[Shell]):
    """An open database. It and its handles are thread-safe, and work on both sides of a fork."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Every waiter, and every later call, gets `Closed`."""
        self._shell.close()

    def transaction(self) -> Transaction:
        return Transaction(self._shell)

    def maintain(self) -> int:
        """Expire jobs, take back lapsed claims and delete what is past retention. Returns how many jobs."""
        return self._shell.drive(maintain(self._ports))

    @overload
    def queue(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> Queue[T]: ...
    @overload
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Queue[Any]: ...
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Queue[Any]:
        """A handle, made without I/O. Its options are stamped on each job that it enqueues."""
        return Queue(self._queue(name, type, options), self._shell)

    def queues(self) -> dict[str, QueueStats]:
        """The stats of every queue that holds a job, by name."""
        return self._shell.run(all_stats(self._ports))


class AsyncStore(_BaseStore[AsyncShell]):
    """`Store`, for asyncio. Use it from one event loop."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._shell.close()

    def transaction(self) -> AsyncTransaction:
        return AsyncTransaction(self._shell)

    async def maintain(self) -> int:
        return await self._shell.drive(maintain(self._ports))

    @overload
    def queue(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> AsyncQueue[T]: ...
    @overload
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncQueue[Any]: ...
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncQueue[Any]:
        return AsyncQueue(self._queue(name, type, options), self._shell)

    async def queues(self) -> dict[str, QueueStats]:
        return await self._shell.run(all_stats(self._ports))
