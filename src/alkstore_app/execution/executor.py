"""Running one attempt. Whatever is raised, by the user's code or by ours, is an ending and never reaches the worker."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from contextvars import Context
from functools import partial
from typing import Any, Protocol, TypeVar

from alkstore_app.execution.attempt import Attempt, running_attempt
from alkstore_app.tasks.registry import Hook
from alkstore_domain.worker.outcomes import HandlerResult

T = TypeVar("T")

Started = Callable[[Attempt], object]


class Loop(Protocol):
    """Runs a coroutine for sync code, which waits for it."""

    def run(self, coroutine: Coroutine[Any, Any, T], context: Context) -> T: ...


def call(attempt: Attempt, context: Context, loop: Loop, started: Started | None = None) -> HandlerResult:
    """Run a sync handler on this thread, in a context of its own. A coroutine that it returns is awaited on `loop`."""
    handler = _start(attempt, started)
    if isinstance(handler, HandlerResult):
        return handler
    context.run(running_attempt.set, attempt)
    try:
        if attempt.registry.around is None:
            value = _call_to_the_end(attempt, handler, context, loop)
        else:
            # An async hook must be on the same loop as the async function that may use what it opens.
            wraps_async = inspect.iscoroutinefunction(inspect.unwrap(handler.func))
            with LazyLoop() as own_loop, entered(attempt.registry.around, context, loop if wraps_async else own_loop):
                value = _call_to_the_end(attempt, handler, context, loop)
    except BaseException as error:
        return _end(attempt, None, error)
    return _end(attempt, value, None)


async def acall(attempt: Attempt, started: Started | None = None) -> HandlerResult:
    """Run an async handler. It must have the current task to itself."""
    handler = _start(attempt, started)
    if isinstance(handler, HandlerResult):
        return handler
    running_attempt.set(attempt)
    value = None
    try:
        with _Interruptible(attempt) as should_start:
            if should_start and attempt.registry.around is None:
                value = await handler()
            elif should_start:
                async with aentered(attempt.registry.around):
                    value = await handler()
    except BaseException as error:
        return _end(attempt, None, error)
    return _end(attempt, value, None)


def _start(attempt: Attempt, started: Started | None) -> partial[Any] | HandlerResult:
    try:
        handler = attempt.prepare()
        if attempt.time_limit_s is not None:
            attempt.deadline = time.monotonic() + attempt.time_limit_s
            if started is not None:
                started(attempt)
    except BaseException as error:
        return HandlerResult("unusable", error=error)
    return handler


def _end(attempt: Attempt, value: object, raised: BaseException | None) -> HandlerResult:
    try:
        return attempt.end(value, raised)
    except BaseException as error:
        return HandlerResult("unusable", error=error)


def _call_to_the_end(attempt: Attempt, handler: partial[Any], context: Context, loop: Loop) -> object:
    """A decorator's sync wrapper may return its async function's coroutine, or run it. Only the call shows which."""
    value = context.run(handler)
    if not inspect.iscoroutine(value):
        return value
    with closing(value):
        result, error = loop.run(_await(attempt, value), context)
    if error is not None:
        raise error
    return result


async def _await(attempt: Attempt, coroutine: Coroutine[Any, Any, object]) -> tuple[object, BaseException | None]:
    """The error is returned, because a task that raises SystemExit stops its loop."""
    try:
        with _Interruptible(attempt) as should_start:
            return (await coroutine if should_start else None), None
    except BaseException as error:
        return None, error


class _Interruptible:
    """Inside the block, the current task is cancelled at the attempt's time limit, or when it is told to stop."""

    __slots__ = ("_attempt", "_timer")

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> bool:
        """Returns false if it was told to stop before there was a task to cancel."""
        attempt, task, loop = self._attempt, asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None
        attempt.interrupt = partial(loop.call_soon_threadsafe, _cancel, attempt, task)
        if attempt.time_limit_s is not None:
            self._timer = loop.call_later(attempt.deadline - time.monotonic(), _expire, attempt, task)
        attempt.knows_to_stop = attempt.told_to_stop
        return not attempt.knows_to_stop

    def __exit__(self, *_: object) -> None:
        self._attempt.interrupt = None
        if self._timer is not None:
            self._timer.cancel()


def _cancel(attempt: Attempt, task: asyncio.Task[Any]) -> None:
    attempt.knows_to_stop = True
    task.cancel()


def _expire(attempt: Attempt, task: asyncio.Task[Any]) -> None:
    attempt.deadline = 0.0  # a timer may fire a moment early
    task.cancel()


class LazyLoop(ExitStack):
    """An event loop for sync code that may turn out to need one."""

    _runner: asyncio.Runner | None = None

    def run(self, coroutine: Coroutine[Any, Any, T], context: Context) -> T:
        if self._runner is None:
            self._runner = self.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        return self._runner.run(coroutine, context=context)


class RunningLoop:
    """The loop that runs on this thread, for sync code on other threads."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def run(self, coroutine: Coroutine[Any, Any, T], context: Context) -> T:
        async def in_context() -> T:
            return await asyncio.create_task(coroutine, context=context)

        return asyncio.run_coroutine_threadsafe(in_context(), self._loop).result()


@contextmanager
def entered(hook: Hook | None, context: Context, loop: Loop) -> Iterator[None]:
    """Enter a sync or async hook from sync code. No loop is running inside the block."""
    manager: Any = nullcontext() if hook is None else context.run(hook)
    with ExitStack() as stack:
        if isinstance(manager, AbstractContextManager):
            context.run(manager.__enter__)
            stack.push(lambda *raised: context.run(manager.__exit__, *raised))
        else:
            loop.run(manager.__aenter__(), context)
            stack.push(lambda *raised: loop.run(manager.__aexit__(*raised), context))
        yield


@asynccontextmanager
async def aentered(hook: Hook | None) -> AsyncIterator[None]:
    manager = nullcontext() if hook is None else hook()
    if isinstance(manager, AbstractAsyncContextManager):
        async with manager:
            yield
    else:
        with manager:
            yield
