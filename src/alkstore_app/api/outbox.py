"""Outbox handles: a queue, and the loop that delivers from it."""

from collections.abc import Callable
from typing import Generic, TypeVar, Unpack

from alkstore_app.api.claim import AsyncClaim, Claim
from alkstore_app.api.queue import AsyncQueue, Queue
from alkstore_app.execution.outbox import OutboxRelay
from alkstore_app.runtime.procedures import Stop
from alkstore_domain.jobs.options import EnqueueOpts

T = TypeVar("T")


class Outbox(Generic[T]):
    """Messages that commit with your rows, and are delivered at least once afterwards."""

    def __init__(self, queue: Queue[T]) -> None:
        self.queue = queue

    def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        return self.queue.enqueue(payload, tx=tx, **options)

    def run_once(self, deliver: Callable[[Claim[T]], object]) -> bool:
        """Deliver one message, and return whether there was one. Returning acks it, and raising retries it."""
        return self.queue._runtime.drive(self._courier(deliver).deliver_next())

    def run(self, deliver: Callable[[Claim[T]], object], *, stop: Stop | None = None) -> None:
        """Deliver messages as they come, until the event `stop` is set."""
        self.queue._runtime.drive(self._courier(deliver).run(stop))

    def _courier(self, deliver: Callable[[Claim[T]], object]) -> OutboxRelay:
        service, runtime = self.queue._service, self.queue._runtime
        runtime.check_callable("deliver", deliver)
        return OutboxRelay(service, runtime.renewer, lambda row: deliver(Claim(row, service, runtime)))


class AsyncOutbox(Generic[T]):
    """`Outbox`, for asyncio."""

    def __init__(self, queue: AsyncQueue[T]) -> None:
        self.queue = queue

    async def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        return await self.queue.enqueue(payload, tx=tx, **options)

    async def run_once(self, deliver: Callable[[AsyncClaim[T]], object]) -> bool:
        return await self.queue._runtime.drive(self._courier(deliver).deliver_next())

    async def run(self, deliver: Callable[[AsyncClaim[T]], object], *, stop: Stop | None = None) -> None:
        await self.queue._runtime.drive(self._courier(deliver).run(stop))

    def _courier(self, deliver: Callable[[AsyncClaim[T]], object]) -> OutboxRelay:
        service, runtime = self.queue._service, self.queue._runtime
        runtime.check_callable("deliver", deliver)
        return OutboxRelay(service, runtime.renewer, lambda row: deliver(AsyncClaim(row, service, runtime)))
