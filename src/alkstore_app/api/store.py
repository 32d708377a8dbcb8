"""The store: what `alkstore.open` returns, and where every handle comes from."""

from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import Any, Generic, Self, TypeAlias, TypeVar, Unpack, cast, overload

from alkstore_app.api.found_jobs import AsyncFoundJobs, FoundJobs
from alkstore_app.api.listener import AsyncListener, Listener
from alkstore_app.api.lock import AsyncLock, Lock, aholding, holding
from alkstore_app.api.outbox import AsyncOutbox, Outbox
from alkstore_app.api.queue import AsyncQueue, Queue, service_of
from alkstore_app.api.stream import AsyncStream, Stream
from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.runtime.transaction import AsyncTransaction, Transaction
from alkstore_app.services.jobs.queue import QueueService, all_stats
from alkstore_app.services.limits.rates import rate_delay
from alkstore_app.services.locks import LockService
from alkstore_app.services.maintenance import maintain
from alkstore_app.services.notifications import notify, open_buffer
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.services.streams import StreamService
from alkstore_app.services.task_stats import task_stats
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.formulas import MOST_CATCH_UP
from alkstore_domain.jobs.job import QueueStats
from alkstore_domain.jobs.options import EnqueueOpts, KeyOpts, QueueOpts, for_outbox, for_queue
from alkstore_domain.jobs.search import FindOpts, JobFilter, job_filter
from alkstore_domain.monitoring.task_stats import TaskStats
from alkstore_domain.schedules import Schedule
from alkstore_domain.units import Duration

T = TypeVar("T")
S = TypeVar("S", Runtime, AsyncRuntime)

AnyQueue: TypeAlias = Queue[Any] | AsyncQueue[Any]


class _BaseStore(Generic[S]):
    def __init__(self, runtime: S) -> None:
        self._runtime: S = runtime
        self._ports = runtime.ports
        self._scheduler = ScheduleService(runtime.ports, runtime.codec())

    def _queue(self, name: str, type_: object, options: QueueOpts) -> QueueService[Any]:
        return QueueService(self._ports, unwrap(for_queue(name, options)), self._runtime.codec(type_))

    def _outbox(self, name: str, type_: object, options: QueueOpts) -> QueueService[Any]:
        return QueueService(self._ports, unwrap(for_outbox(name, options)), self._runtime.codec(type_))

    def _stream(self, name: str, type_: object) -> StreamService[Any]:
        return StreamService(self._ports, unwrap(validation.name("stream name", name)), self._runtime.codec(type_))

    def _filter(self, filters: FindOpts) -> JobFilter:
        validation.no_other_options(filters, FindOpts.__optional_keys__)
        return unwrap(job_filter(**filters, codec=self._runtime.codec()))

    def _target(self, queue: str | AnyQueue) -> QueueService[Any]:
        return service_of(queue) if isinstance(queue, Queue | AsyncQueue) else self._queue(queue, None, {})


class Store(_BaseStore[Runtime]):
    """An open database, and a context manager. It and its handles are thread-safe, and survive a fork."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store. Every waiter, and every later call, gets `Closed`."""
        self._runtime.close_blocking()

    def transaction(self) -> Transaction:
        """A transaction for your SQL, to pass as `tx=`."""
        return Transaction(self._runtime.engine, self._runtime.runner.begin)

    def maintain(self) -> int:
        """Expire jobs, rescue lapsed claims and delete what is past retention. Returns how many jobs."""
        return self._runtime.drive(maintain(self._ports))

    @overload
    def queue(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> Queue[T]: ...
    @overload
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Queue[Any]: ...
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Queue[Any]:
        """A queue's handle, made without I/O. Each job that it enqueues stores a copy of its options."""
        return Queue(self._queue(name, type, options), self._runtime)

    def queues(self) -> dict[str, QueueStats]:
        """The stats of every queue that holds a job, or is paused or throttled, by name."""
        return self._runtime.run(all_stats(self._ports))

    def find_jobs(self, **filters: Unpack[FindOpts]) -> FoundJobs:
        """The jobs that match every filter, to count, read or change. This call does no I/O."""
        return FoundJobs(self._filter(filters), self._runtime)

    def task_stats(self, since: datetime | None = None) -> dict[str, TaskStats]:
        """The figures of each task that workers have run, by name. The default is the last hour."""
        return self._runtime.run(task_stats(self._ports, since))

    @overload
    def outbox(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> Outbox[T]: ...
    @overload
    def outbox(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Outbox[Any]: ...
    def outbox(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> Outbox[Any]:
        """An outbox's handle, made without I/O."""
        return Outbox(self._outbox(name, type, options), self._runtime)

    @overload
    def stream(self, name: str, *, type: type[T]) -> Stream[T]: ...
    @overload
    def stream(self, name: str, *, type: object = None) -> Stream[Any]: ...
    def stream(self, name: str, *, type: object = None) -> Stream[Any]:
        """A stream's handle, made without I/O."""
        return Stream(self._stream(name, type), self._runtime)

    def notify(self, channel: str, payload: object = None, *, tx: object = None) -> None:
        """Notify the channel's current listeners, at commit. The payload must encode to less than 8000 bytes."""
        self._runtime.run(notify(self._ports, self._runtime.codec(), channel, payload), tx)

    def listen(self, *channels: str) -> Listener:
        """Listen on these channels. The listener is live when this returns."""
        runtime = self._runtime
        return Listener(runtime.drive(open_buffer(runtime.engine, runtime.settings, channels)), runtime)

    def try_lock(self, name: str, ttl: Duration) -> Lock | None:
        """Take the lock for `ttl`, unless someone has it."""
        service = LockService(self._ports, name, ttl)
        return Lock(service, self._runtime) if self._runtime.drive(service.acquire(0)) else None

    def lock(self, name: str, *, ttl: Duration = 30, timeout: Duration | None = None) -> AbstractContextManager[Lock]:
        """Wait for the lock, and renew it until the block ends. Raises `Timeout`, or at the end `LockLost`."""
        return holding(LockService(self._ports, name, ttl), timeout, self._runtime)

    def schedule(
        self,
        name: str,
        spec: str,
        queue: str | AnyQueue,
        payload: object = None,
        *,
        tz: str = "UTC",
        catch_up: int = MOST_CATCH_UP,
        priority: int | None = None,
        expires: Duration | None = None,
        max_attempts: int | None = None,
        **keys: Unpack[KeyOpts],
    ) -> Schedule:
        """Enqueue `payload` at each boundary of `spec`: cron, or `@every 5m`. Replaces a schedule of this name."""
        validation.no_other_options(keys, KeyOpts.__optional_keys__)
        options = EnqueueOpts(priority=priority, expires=expires, max_attempts=max_attempts) | cast(EnqueueOpts, keys)
        return self._runtime.run(
            self._scheduler.schedule(name, spec, tz, catch_up, self._target(queue), payload, options)
        )

    def unschedule(self, name: str) -> bool:
        """Remove a schedule. Returns whether there was one, as pausing and resuming do."""
        return self._runtime.run(self._scheduler.remove(name))

    def schedules(self) -> list[Schedule]:
        """List the schedules."""
        return self._runtime.run(self._scheduler.all())

    def pause_schedule(self, name: str) -> bool:
        """Stop firing a schedule."""
        return self._runtime.run(self._scheduler.pause(name))

    def resume_schedule(self, name: str) -> bool:
        """Fire a paused schedule again. Boundaries that passed during the pause are skipped."""
        return self._runtime.run(self._scheduler.resume(name))

    def tick(self) -> int:
        """Fire the boundaries that are due, and return how many jobs that made."""
        return self._runtime.drive(self._scheduler.tick())

    def run_schedules(self, *, stop: Stop | None = None) -> None:
        """Tick at each boundary until `stop` is set. Any number of processes may do so."""
        self._runtime.drive(self._scheduler.run(stop))

    def rate_delay(self, name: str, limit: int, per: Duration, *, burst: int = 1) -> float:
        """Take a permit of the rate `name` and return 0, or take none and return the seconds to wait."""
        return self._runtime.run(rate_delay(self._ports, name, limit, per, burst))


class AsyncStore(_BaseStore[AsyncRuntime]):
    """`Store`, for asyncio. Use it from one event loop."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the store."""
        await self._runtime.close()

    def transaction(self) -> AsyncTransaction:
        """A transaction for your SQL, to pass as `tx=`."""
        return AsyncTransaction(self._runtime.engine, self._runtime.begin)

    async def maintain(self) -> int:
        """Expire jobs, rescue lapsed claims and delete what is past retention."""
        return await self._runtime.drive(maintain(self._ports))

    @overload
    def queue(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> AsyncQueue[T]: ...
    @overload
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncQueue[Any]: ...
    def queue(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncQueue[Any]:
        """A queue's handle, made without I/O."""
        return AsyncQueue(self._queue(name, type, options), self._runtime)

    async def queues(self) -> dict[str, QueueStats]:
        """The stats of every queue that holds a job, or is paused or throttled, by name."""
        return await self._runtime.run(all_stats(self._ports))

    def find_jobs(self, **filters: Unpack[FindOpts]) -> AsyncFoundJobs:
        """The jobs that match every filter, to count, read or change. This call does no I/O."""
        return AsyncFoundJobs(self._filter(filters), self._runtime)

    async def task_stats(self, since: datetime | None = None) -> dict[str, TaskStats]:
        """The figures of each task that workers have run, by name."""
        return await self._runtime.run(task_stats(self._ports, since))

    @overload
    def outbox(self, name: str, *, type: type[T], **options: Unpack[QueueOpts]) -> AsyncOutbox[T]: ...
    @overload
    def outbox(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncOutbox[Any]: ...
    def outbox(self, name: str, *, type: object = None, **options: Unpack[QueueOpts]) -> AsyncOutbox[Any]:
        """An outbox's handle, made without I/O."""
        return AsyncOutbox(self._outbox(name, type, options), self._runtime)

    @overload
    def stream(self, name: str, *, type: type[T]) -> AsyncStream[T]: ...
    @overload
    def stream(self, name: str, *, type: object = None) -> AsyncStream[Any]: ...
    def stream(self, name: str, *, type: object = None) -> AsyncStream[Any]:
        """A stream's handle, made without I/O."""
        return AsyncStream(self._stream(name, type), self._runtime)

    async def notify(self, channel: str, payload: object = None, *, tx: object = None) -> None:
        """Notify the channel's current listeners, at commit."""
        await self._runtime.run(notify(self._ports, self._runtime.codec(), channel, payload), tx)

    async def listen(self, *channels: str) -> AsyncListener:
        """Listen on these channels."""
        runtime = self._runtime
        return AsyncListener(await runtime.drive(open_buffer(runtime.engine, runtime.settings, channels)), runtime)

    async def try_lock(self, name: str, ttl: Duration) -> AsyncLock | None:
        """Take the lock for `ttl`, unless someone has it."""
        service = LockService(self._ports, name, ttl)
        return AsyncLock(service, self._runtime) if await self._runtime.drive(service.acquire(0)) else None

    def lock(
        self, name: str, *, ttl: Duration = 30, timeout: Duration | None = None
    ) -> AbstractAsyncContextManager[AsyncLock]:
        """Wait for the lock, and renew it until the block ends."""
        return aholding(LockService(self._ports, name, ttl), timeout, self._runtime)

    async def schedule(
        self,
        name: str,
        spec: str,
        queue: str | AnyQueue,
        payload: object = None,
        *,
        tz: str = "UTC",
        catch_up: int = MOST_CATCH_UP,
        priority: int | None = None,
        expires: Duration | None = None,
        max_attempts: int | None = None,
        **keys: Unpack[KeyOpts],
    ) -> Schedule:
        """Enqueue `payload` at each boundary of `spec`: cron, or `@every 5m`."""
        validation.no_other_options(keys, KeyOpts.__optional_keys__)
        options = EnqueueOpts(priority=priority, expires=expires, max_attempts=max_attempts) | cast(EnqueueOpts, keys)
        return await self._runtime.run(
            self._scheduler.schedule(name, spec, tz, catch_up, self._target(queue), payload, options)
        )

    async def unschedule(self, name: str) -> bool:
        """Remove a schedule."""
        return await self._runtime.run(self._scheduler.remove(name))

    async def schedules(self) -> list[Schedule]:
        """List the schedules."""
        return await self._runtime.run(self._scheduler.all())

    async def pause_schedule(self, name: str) -> bool:
        """Stop firing a schedule."""
        return await self._runtime.run(self._scheduler.pause(name))

    async def resume_schedule(self, name: str) -> bool:
        """Fire a paused schedule again."""
        return await self._runtime.run(self._scheduler.resume(name))

    async def tick(self) -> int:
        """Fire the boundaries that are due, and return how many jobs that made."""
        return await self._runtime.drive(self._scheduler.tick())

    async def run_schedules(self, *, stop: Stop | None = None) -> None:
        """Tick at each boundary until `stop` is set."""
        await self._runtime.drive(self._scheduler.run(stop))

    async def rate_delay(self, name: str, limit: int, per: Duration, *, burst: int = 1) -> float:
        """Take a permit of the rate `name` and return 0, or take none and return the seconds to wait."""
        return await self._runtime.run(rate_delay(self._ports, name, limit, per, burst))


def runtime_of(store: _BaseStore[S]) -> S:
    """For alkstore's own tools, which are handed a store and need more than its public methods."""
    return store._runtime  # noqa: SLF001
