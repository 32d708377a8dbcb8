"""Outbox handles: a queue, and the loop that delivers from it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar, Unpack

from alkstore_app.api.claim import AsyncClaim, Claim
from alkstore_app.api.queue import AsyncQueue, Queue
from alkstore_app.execution.executor import aexecute, execute
from alkstore_app.execution.outbox import OutboxRelay
from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import EnqueueOpts

T = TypeVar("T")


class Outbox(Generic[T]):
    """Messages that commit with your rows, and are delivered at least once. Its `queue` is the `Queue` of them."""

    def __init__(self, service: QueueService[T], runtime: Runtime) -> None:
        self.queue = Queue(service, runtime)
        self._service = service
        self._runtime = runtime

    def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        """Add a message, and return its id. With `tx=`, it commits or rolls back with that transaction."""
        return self.queue.enqueue(payload, tx=tx, **options)

    def run_once(self, deliver: Callable[[Claim[T]], object]) -> bool:
        """Deliver one message, and return whether there was one. Returning acks it, and raising retries it."""
        return self._runtime.drive(self._relay(deliver).deliver_next())

    def run(self, deliver: Callable[[Claim[T]], object], *, stop: Stop | None = None) -> None:
        """Deliver messages as they come, until the event `stop` is set."""
        self._runtime.drive(self._relay(deliver).run(stop))

    def _relay(self, deliver: Callable[[Claim[T]], object]) -> OutboxRelay:
        service, runtime = self._service, self._runtime
        _check_callable(deliver)
        if inspect.iscoroutinefunction(deliver):
            raise InvalidArgument("deliver is async, which a sync store cannot await; use alkstore.aopen")
        invoke = partial(execute, call=_call_sync)
        return OutboxRelay(service, runtime.renewer, lambda row: deliver(Claim(row, service, runtime)), invoke)


class AsyncOutbox(Generic[T]):
    """`Outbox`, for asyncio. `deliver` may be sync or async."""

    def __init__(self, service: QueueService[T], runtime: AsyncRuntime) -> None:
        self.queue = AsyncQueue(service, runtime)
        self._service = service
        self._runtime = runtime

    async def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        """Add a message, and return its id."""
        return await self.queue.enqueue(payload, tx=tx, **options)

    async def run_once(self, deliver: Callable[[AsyncClaim[T]], object]) -> bool:
        """Deliver one message, and return whether there was one."""
        return await self._runtime.drive(self._relay(deliver).deliver_next())

    async def run(self, deliver: Callable[[AsyncClaim[T]], object], *, stop: Stop | None = None) -> None:
        """Deliver messages as they come, until the event `stop` is set."""
        await self._runtime.drive(self._relay(deliver).run(stop))

    def _relay(self, deliver: Callable[[AsyncClaim[T]], object]) -> OutboxRelay:
        async def call(row: JobRow) -> None:
            if inspect.isawaitable(returned := deliver(AsyncClaim(row, self._service, self._runtime))):
                await returned

        _check_callable(deliver)
        return OutboxRelay(self._service, self._runtime.renewer, call, aexecute)


def _check_callable(deliver: object) -> None:
    if not callable(deliver):
        raise InvalidArgument(f"deliver must be a function, not {type(deliver).__name__}")


def _call_sync(deliver: Callable[[], object]) -> None:
    if inspect.iscoroutine(returned := deliver()):
        returned.close()
        raise InvalidArgument("a sync store cannot await an async function; use alkstore.aopen")
