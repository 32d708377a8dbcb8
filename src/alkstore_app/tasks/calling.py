"""Calling the user's code. Whatever it raises is an ending to record, and never reaches the worker."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from contextvars import Context
from functools import partial
from typing import Any, TypeVar

from alkstore_app.tasks.attempts import Attempt, running_attempt
from alkstore_app.tasks.registry import Hook
from alkstore_domain.tasks import Ending, Fail

T = TypeVar("T")

Started = Callable[[Attempt], object]


def call(attempt: Attempt, context: Context, started: Started | None = None) -> Ending:
    """Run a sync handler on this thread, in a context of its own."""
    handler = _start(attempt, started)
    if isinstance(handler, Ending):
        return handler
    context.run(running_attempt.set, attempt)
    value = None
    try:
        if attempt.registry.around is None:
            value = context.run(_plainly, handler)
        else:
            with LazyLoop() as loop, entered(attempt.registry.around, context, loop):
                value = context.run(_plainly, handler)
    except BaseException as error:
        return attempt.end(None, error)
    return attempt.end(value, None)


async def acall(attempt: Attempt, started: Started | None = None) -> Ending:
    """Run an async handler. It must have the current task to itself."""
    handler = _start(attempt, started)
    if isinstance(handler, Ending):
        return handler
    running_attempt.set(attempt)
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task is not None
    attempt.interrupt = partial(loop.call_soon_threadsafe, _cancel, attempt, task)
    timer = None if attempt.time_limit_s is None else loop.call_later(attempt.time_limit_s, _expire, attempt, task)
    value = None
    try:
        if attempt.told_to_stop:  # before there was a task to cancel
            attempt.knows_to_stop = True
        elif attempt.registry.around is None:
            value = await handler()
        else:
            async with aentered(attempt.registry.around):
                value = await handler()
    except BaseException as error:
        return attempt.end(None, error)
    finally:
        attempt.interrupt = None
        if timer is not None:
            timer.cancel()
    return attempt.end(value, None)


def _start(attempt: Attempt, started: Started | None) -> Callable[[], Any] | Ending:
    handler = attempt.prepare()
    if attempt.time_limit_s is not None:
        attempt.deadline = time.monotonic() + attempt.time_limit_s
        if started is not None:
            started(attempt)
    return handler


def _plainly(handler: Callable[[], object]) -> object:
    if inspect.iscoroutine(value := handler()):
        value.close()
        raise Fail("the handler returned a coroutine that nothing awaits; declare it, or its wrapper, async def")
    return value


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


@contextmanager
def entered(hook: Hook | None, context: Context, loop: LazyLoop) -> Iterator[None]:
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
