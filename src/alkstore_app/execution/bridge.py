"""Where sync and async code meet around a handler: hooks of either kind, and coroutines that sync wrappers return."""

import inspect
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from contextvars import Context
from functools import partial
from typing import Any, Protocol, TypeVar

from alkstore_app.execution.attempt import BaseAttempt, Hook
from alkstore_app.runtime.deferred import asyncio

T = TypeVar("T")


class Loop(Protocol):
    """Runs a coroutine for sync code, which waits for it."""

    def run(self, coroutine: Coroutine[Any, Any, T], context: Context) -> T: ...


class LazyLoop(ExitStack):
    """An event loop for sync code that may turn out to need one."""

    _runner: "asyncio.Runner | None" = None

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


def call_in_context(attempt: BaseAttempt, context: Context, loop: Loop, handler: partial[Any]) -> object:
    """Call a sync handler inside its `around` hooks. A coroutine that it returns is awaited on `loop`."""
    if not attempt.around:
        return _call_to_the_end(attempt, handler, context, loop)
    # An async hook must be on the same loop as the async function that may use what it opens.
    wraps_async = inspect.iscoroutinefunction(inspect.unwrap(handler.func))
    with LazyLoop() as own_loop, entered(attempt.around, context, loop if wraps_async else own_loop):
        return _call_to_the_end(attempt, handler, context, loop)
    return None  # the hook has swallowed an exception


def _call_to_the_end(attempt: BaseAttempt, handler: partial[Any], context: Context, loop: Loop) -> object:
    """A decorator's sync wrapper may return its async function's coroutine, or run it. Only the call shows which."""
    value = context.run(handler)
    if not inspect.iscoroutine(value):
        return value
    with closing(value):
        result, error = loop.run(_await(attempt, value), context)
    if error is not None:
        raise error
    return result


async def _await(attempt: BaseAttempt, coroutine: Coroutine[Any, Any, object]) -> tuple[object, BaseException | None]:
    """The error is returned, because a task that raises SystemExit stops its loop."""
    try:
        with Interruptible(attempt) as should_start:
            return (await coroutine if should_start else None), None
    except BaseException as error:
        return None, error


class Interruptible:
    """Inside the block, the current task is cancelled at the attempt's time limit, or when it is asked to stop."""

    __slots__ = ("_attempt", "_timer")

    def __init__(self, attempt: BaseAttempt) -> None:
        self._attempt = attempt
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> bool:
        """Returns false if it was asked to stop before there was a task to cancel."""
        attempt, task = self._attempt, asyncio.current_task()
        assert task is not None
        attempt.asyncio_task = task
        if attempt.time_limit_s is not None:
            self._timer = task.get_loop().call_later(attempt.deadline - time.monotonic(), _expire, attempt, task)
        attempt.stop_observed = is_stopped = attempt.stop_requested
        return not is_stopped

    def __exit__(self, *_: object) -> None:
        self._attempt.asyncio_task = None
        if self._timer is not None:
            self._timer.cancel()


def _expire(attempt: BaseAttempt, task: "asyncio.Task[Any]") -> None:
    attempt.deadline = 0.0  # a timer may fire a moment early
    attempt.cancel(task)


@contextmanager
def entered(hooks: Sequence[Hook], context: Context, loop: Loop) -> Iterator[None]:
    """Enter sync or async hooks from sync code, the first outermost. No loop is running inside the block."""
    with ExitStack() as stack:
        for hook in hooks:
            _enter(context.run(hook), stack, context, loop)
        yield


def _enter(manager: Any, stack: ExitStack, context: Context, loop: Loop) -> None:
    if isinstance(manager, AbstractContextManager):
        context.run(manager.__enter__)
        stack.push(lambda *raised: context.run(manager.__exit__, *raised))
    else:
        loop.run(manager.__aenter__(), context)
        stack.push(lambda *raised: loop.run(manager.__aexit__(*raised), context))


@asynccontextmanager
async def aentered(hooks: Sequence[Hook]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for hook in hooks:
            if isinstance(manager := hook(), AbstractAsyncContextManager):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
        yield
