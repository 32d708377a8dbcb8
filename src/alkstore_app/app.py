"""The app: where tasks and consumers are declared, and what a worker is pointed at."""

import contextvars
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from alkstore_app.api.store import AsyncStore, Store
from alkstore_app.execution.attempt import BaseAttempt, Hook
from alkstore_app.execution.bridge import LazyLoop, RunningLoop, aentered, call_in_context, entered
from alkstore_app.execution.executor import aexecute, execute
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.events import Stop
from alkstore_app.tasks.current_job import context_for
from alkstore_app.tasks.definition import TaskOpts, define_consumer, define_outbox, define_task
from alkstore_app.tasks.propagation import Propagation
from alkstore_app.tasks.provider import StoreProvider, Url, UrlSource
from alkstore_app.tasks.registry import FailureHook, Registry
from alkstore_app.tasks.task import Task
from alkstore_app.worker.inline import InlineWorker
from alkstore_app.worker.options import DEFAULT_CONCURRENCY, DEFAULT_GRACE_S, worker_options
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.store.settings import OpenOpts, Settings
from alkstore_domain.units import Duration
from alkstore_domain.worker.outcomes import HandlerResult

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])


class _TaskDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R, R]: ...


class BaseApp(ABC):
    @staticmethod
    @abstractmethod
    def _find_engine(url: Url, settings: Settings) -> Engine:
        """`alkstore.App` supplies this, because this package may not import the adapters."""

    def __init__(
        self,
        url: UrlSource = None,
        *,
        lifespan: Hook | None = None,
        around: Hook | None = None,
        on_failure: FailureHook | None = None,
        propagate: Iterable[ContextVar[Any]] = (),
        tx: Callable[[], object] | None = None,
        **open_options: Unpack[OpenOpts],
    ) -> None:
        """It opens on first use. `url` may be a function, or left out for `$ALKSTORE_URL`.

        `lifespan` and `around` take no arguments and return a context manager, sync or async. The first is entered
        once in each worker process, and the second around each call of a handler.

        `on_failure(job, exception)`, sync or async, is called after each failed attempt. Each variable in `propagate`
        that is set at an enqueue goes into the job's `meta`, and is set again for its handler.

        `tx()` gives the transaction, or `None`, for each task's enqueue, signal or cancel that names none.
        """
        for label, hook in (("lifespan", lifespan), ("around", around)):
            if hook is not None and (not callable(hook) or hasattr(hook, "__exit__") or hasattr(hook, "__aexit__")):
                raise InvalidArgument(f"{label} must be a function that returns a context manager; do not call it")
        if on_failure is not None and not callable(on_failure):
            raise InvalidArgument(f"on_failure must be a function, not {type(on_failure).__name__}")
        if tx is not None and not callable(tx):
            raise InvalidArgument(f"tx must be a function that returns the transaction, not {type(tx).__name__}")
        self._open_options = open_options
        self._registry = Registry(
            StoreProvider(self._find_engine, url, open_options),
            () if lifespan is None else (lifespan,),
            () if around is None else (around,),
            on_failure,
            Propagation(propagate),
            tx,
        )

    @property
    def store(self) -> Store:
        return self._registry.provider.store()

    @property
    def astore(self) -> AsyncStore:
        """The store for the running event loop. It connects at its first awaited call."""
        return self._registry.provider.async_store()

    def open(self) -> None:
        """Open the store now. A new SQLite file needs that, if its first use would be inside a transaction."""
        self._registry.provider.store()

    async def aopen(self) -> None:
        """Open the store now."""
        await self._registry.provider.async_runtime().open()

    def close(self) -> None:
        """Close the app's stores. They open again at the next use."""
        self._registry.provider.close()

    async def aclose(self) -> None:
        """Close the app's stores."""
        await asyncio.to_thread(self.close)

    @overload
    def task(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R, R]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOpts]) -> _TaskDecorator: ...
    def task(self, function: Callable[..., Any] | None = None, /, **options: Unpack[TaskOpts]) -> Any:
        """A decorator, bare or with options, that makes a `Task`. Annotations type its arguments and result."""

        def declare(function: Callable[..., Any]) -> Task[..., Any, Any]:
            definition = unwrap(define_task(function, **options))
            self._registry.add_task(definition)
            return Task(self._registry, definition)

        return declare if function is None else declare(function)

    def consumer(self, stream: str, *, name: str, visibility_timeout_s: Duration = 30) -> Callable[[F], F]:
        """Declare a handler for a stream's events. They come in order, and its offset is saved under `name`.

        If its worker dies, another takes over after `visibility_timeout_s`.
        """

        def declare(function: F) -> F:
            self._registry.add_consumer(unwrap(define_consumer(function, stream, name, visibility_timeout_s)))
            return function

        return declare

    def outbox(self, name: str) -> Callable[[F], F]:
        """Declare `deliver(claim)` for the outbox of this name. Workers then deliver its messages."""

        def declare(function: F) -> F:
            self._registry.add_outbox(unwrap(define_outbox(function, name)))
            return function

        return declare

    def run_worker(
        self,
        *,
        queues: Iterable[str] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        grace: Duration = DEFAULT_GRACE_S,
        burst: bool = False,
        stop: Stop | None = None,
    ) -> None:
        """Work in this process until the event `stop` is set or, without one, until SIGTERM or SIGINT."""
        refuse_running_loop("run_worker")
        asyncio.run(self.arun_worker(queues=queues, concurrency=concurrency, grace=grace, burst=burst, stop=stop))

    async def arun_worker(
        self,
        *,
        queues: Iterable[str] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        grace: Duration = DEFAULT_GRACE_S,
        burst: bool = False,
        stop: Stop | None = None,
    ) -> None:
        """Async handlers run on this loop. Cancelling the call stops the worker, with no grace."""
        from alkstore_app.worker.worker import Worker  # a process that only enqueues never loads it

        await Worker(self._registry, unwrap(worker_options(queues, concurrency, grace, burst))).run(stop)

    @contextmanager
    def override(self, url: UrlSource, **open_options: Unpack[OpenOpts]) -> Iterator[None]:
        """For tests: point every task at another database for the block. The app's other options still apply."""
        registry = self._registry
        usual = registry.provider
        options: OpenOpts = {**self._open_options, **open_options}
        registry.provider = provider = StoreProvider(self._find_engine, url, options, overrides=True)
        try:
            # Schedules are registered now, so that a clock that is advanced inside the block passes their boundaries.
            runtime = provider.runtime()
            runtime.drive(registry.register_schedules(runtime.ports))
            yield
        finally:
            registry.provider = usual
            provider.close()

    def drain(self, *, raise_errors: bool = True) -> int:
        """For tests: tick, then run each ready job and event once, and those they add. Returns how many ran."""
        tasks, consumers = self._registry.tasks.values(), self._registry.consumers.values()
        if (
            any(task.is_async for task in tasks)
            or any(each.is_async for each in consumers)
            or any(each.is_async for each in self._registry.outboxes.values())
        ):
            refuse_running_loop("drain")
        runtime, lifespan_context = self._registry.provider.runtime(), contextvars.copy_context()
        with LazyLoop() as loop, entered(self._registry.lifespan, lifespan_context, loop):

            def invoke(attempt: BaseAttempt) -> HandlerResult:
                context = context_for(attempt, self._registry, self._registry.propagation.without(lifespan_context))
                if attempt.is_async:
                    return loop.run(aexecute(attempt), context)
                return execute(attempt, partial(call_in_context, attempt, context, loop))

            return runtime.drive(InlineWorker(self._registry, runtime, invoke, raise_errors=raise_errors).run())

    async def adrain(self, *, raise_errors: bool = True) -> int:
        """`drain`, with async handlers on this loop and sync ones on a thread."""

        async def invoke(attempt: BaseAttempt) -> HandlerResult:
            context = context_for(
                attempt, self._registry, self._registry.propagation.without(contextvars.copy_context())
            )
            if attempt.is_async:
                return await asyncio.shield(asyncio.create_task(aexecute(attempt), context=context))
            call = partial(call_in_context, attempt, context, RunningLoop())
            ended: HandlerResult = await self._registry.to_thread(partial(execute, attempt, call))
            return ended

        runtime = self._registry.provider.async_runtime()
        async with aentered(self._registry.lifespan):
            return await runtime.drive(InlineWorker(self._registry, runtime, invoke, raise_errors=raise_errors).run())


def registry_of(app: BaseApp) -> Registry:
    return app._registry  # noqa: SLF001


def refuse_running_loop(method: str) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise InvalidArgument(f"{method}() cannot be called from a running event loop; await a{method}()")
