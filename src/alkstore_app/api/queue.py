"""Queue handles."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Generic, TypeVar, Unpack

from alkstore_app.api.claim import AsyncClaim, Claim, ack_all
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.history import Attempt
from alkstore_domain.jobs.job import Job, JobState, QueueStats
from alkstore_domain.jobs.options import EnqueueOpts
from alkstore_domain.units import Duration

T = TypeVar("T")
S = TypeVar("S", Runtime, AsyncRuntime)


class BaseQueue(Generic[T, S]):
    def __init__(self, service: QueueService[T], runtime: S) -> None:
        self._service = service
        self._runtime: S = runtime

    @property
    def name(self) -> str:
        return self._service.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Queue(BaseQueue[T, Runtime]):
    """Jobs that are delivered at least once: by priority, then by `run_at`, then by id."""

    def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        """Add a job, and return its id. With `tx=`, it commits or rolls back with that transaction."""
        return self._runtime.run(self._service.enqueue((payload,), options, tx), tx)[0]

    def enqueue_many(self, payloads: Iterable[T], *, tx: object = None, **options: Unpack[EnqueueOpts]) -> list[int]:
        """Add all of the jobs or none, and return their ids in order."""
        return self._runtime.run(self._service.enqueue(payloads, options, tx), tx)

    def claim(self, *, worker_id: str | None = None, timeout: Duration | None = 0) -> Claim[T] | None:
        """Take the next job, waiting up to `timeout` for one. `None` waits for ever."""
        claims = self.claim_batch(1, worker_id=worker_id, timeout=timeout)
        return claims[0] if claims else None

    def claim_batch(self, n: int, *, worker_id: str | None = None, timeout: Duration | None = 0) -> list[Claim[T]]:
        """Take up to `n` jobs, waiting up to `timeout` for the first."""
        service = self._service
        rows = self._runtime.drive(service.claim(n, worker_id, timeout))
        return [Claim(row, service, self._runtime) for row in rows]

    def claims(self, *, worker_id: str | None = None, timeout: Duration | None = None) -> Iterator[Claim[T]]:
        """Take jobs one by one, until `timeout` passes without any."""
        while (claim := self.claim(worker_id=worker_id, timeout=timeout)) is not None:
            yield claim

    def ack_batch(self, claims: Iterable[Claim[Any]]) -> int:
        """Ack them in one commit, and return how many were still held."""
        return self._runtime.drive(ack_all(self._service, claims))

    def get_job(self, id: int, *, tx: object = None) -> Job[T] | None:
        """The job, or `None` if this queue has none with that id."""
        return self._runtime.run(self._service.get(id), tx)

    def history(self, id: int) -> list[Attempt]:
        """The job's attempts that failed or lapsed, oldest first: the first, and the latest 24."""
        return self._runtime.drive(self._service.history(id))

    def jobs(self, *, state: JobState | str | None = None, after: int = 0, limit: int = 100) -> list[Job[T]]:
        """A page of jobs by id. For the next page, pass the last id as `after`."""
        return self._runtime.drive(self._service.page(state, after, limit))

    def cancel(self, id: int, *, tx: object = None) -> bool:
        """Delete a pending or processing job, and return whether there was one."""
        return self._runtime.run(self._service.edit(id, transitions.cancel), tx) > 0

    def requeue(self, id: int) -> bool:
        """Make a dead job pending now, with no attempts used and no expiry. Returns whether there was one."""
        return self._runtime.drive(self._service.requeue(id))

    def purge(self, state: JobState | str) -> int:
        """Delete the jobs in this state, and return how many."""
        return self._runtime.drive(self._service.purge(state))

    def wait_result(self, id: int, *, timeout: Duration | None = None) -> Any:
        """The job's result, once it is done. Raises `JobFailed`, `JobNotFound` or `Timeout`."""
        return self._runtime.drive(self._service.wait_result(id, timeout))

    def stats(self) -> QueueStats:
        """Count the queue's jobs."""
        return self._runtime.run(self._service.stats())

    def pause(self) -> None:
        """Give out no jobs, to any worker. The queue still accepts them."""
        self._runtime.run(self._service.set_paused(True))

    def resume(self) -> None:
        """End a pause."""
        self._runtime.run(self._service.set_paused(False))

    def throttle(self, limit: int, per: Duration, *, burst: int = 1) -> None:
        """Limit the rate of claims. In any t seconds, all workers together make at most `burst + t * limit / per`."""
        self._runtime.run(self._service.throttle(limit, per, burst))

    def unthrottle(self) -> None:
        """Remove the throttle."""
        self._runtime.run(self._service.unthrottle())


class AsyncQueue(BaseQueue[T, AsyncRuntime]):
    """`Queue`, for asyncio. A cancelled claim gives back what it took."""

    async def enqueue(self, payload: T, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> int:
        """Add a job, and return its id."""
        return (await self._runtime.run(self._service.enqueue((payload,), options, tx), tx))[0]

    async def enqueue_many(
        self, payloads: Iterable[T], *, tx: object = None, **options: Unpack[EnqueueOpts]
    ) -> list[int]:
        """Add all of the jobs or none, and return their ids in order."""
        return await self._runtime.run(self._service.enqueue(payloads, options, tx), tx)

    async def claim(self, *, worker_id: str | None = None, timeout: Duration | None = 0) -> AsyncClaim[T] | None:
        """Take the next job, waiting up to `timeout` for one."""
        claims = await self.claim_batch(1, worker_id=worker_id, timeout=timeout)
        return claims[0] if claims else None

    async def claim_batch(
        self, n: int, *, worker_id: str | None = None, timeout: Duration | None = 0
    ) -> list[AsyncClaim[T]]:
        """Take up to `n` jobs, waiting up to `timeout` for the first."""
        service = self._service
        rows = await self._runtime.drive(service.claim(n, worker_id, timeout))
        return [AsyncClaim(row, service, self._runtime) for row in rows]

    async def claims(
        self, *, worker_id: str | None = None, timeout: Duration | None = None
    ) -> AsyncIterator[AsyncClaim[T]]:
        """Take jobs one by one, until `timeout` passes without any."""
        while (claim := await self.claim(worker_id=worker_id, timeout=timeout)) is not None:
            yield claim

    async def ack_batch(self, claims: Iterable[AsyncClaim[Any]]) -> int:
        """Ack them in one commit, and return how many were still held."""
        return await self._runtime.drive(ack_all(self._service, claims))

    async def get_job(self, id: int, *, tx: object = None) -> Job[T] | None:
        """The job, or `None` if this queue has none with that id."""
        return await self._runtime.run(self._service.get(id), tx)

    async def history(self, id: int) -> list[Attempt]:
        """The job's attempts that failed or lapsed, oldest first: the first, and the latest 24."""
        return await self._runtime.drive(self._service.history(id))

    async def jobs(self, *, state: JobState | str | None = None, after: int = 0, limit: int = 100) -> list[Job[T]]:
        """A page of jobs by id."""
        return await self._runtime.drive(self._service.page(state, after, limit))

    async def cancel(self, id: int, *, tx: object = None) -> bool:
        """Delete a pending or processing job, and return whether there was one."""
        return await self._runtime.run(self._service.edit(id, transitions.cancel), tx) > 0

    async def requeue(self, id: int) -> bool:
        """Make a dead job pending now, with no attempts used and no expiry."""
        return await self._runtime.drive(self._service.requeue(id))

    async def purge(self, state: JobState | str) -> int:
        """Delete the jobs in this state, and return how many."""
        return await self._runtime.drive(self._service.purge(state))

    async def wait_result(self, id: int, *, timeout: Duration | None = None) -> Any:
        """The job's result, once it is done."""
        return await self._runtime.drive(self._service.wait_result(id, timeout))

    async def stats(self) -> QueueStats:
        """Count the queue's jobs."""
        return await self._runtime.run(self._service.stats())

    async def pause(self) -> None:
        """Give out no jobs, to any worker."""
        await self._runtime.run(self._service.set_paused(True))

    async def resume(self) -> None:
        """End a pause."""
        await self._runtime.run(self._service.set_paused(False))

    async def throttle(self, limit: int, per: Duration, *, burst: int = 1) -> None:
        """Limit the rate of claims."""
        await self._runtime.run(self._service.throttle(limit, per, burst))

    async def unthrottle(self) -> None:
        """Remove the throttle."""
        await self._runtime.run(self._service.unthrottle())


def service_of(queue: Queue[T] | AsyncQueue[T]) -> QueueService[T]:
    return queue._service  # noqa: SLF001
