"""Drives the real async API from sync test code, so that one suite covers both APIs."""

import asyncio
import inspect
import threading
from concurrent.futures import Future


class BackgroundLoop:
    """An event loop in a thread. Each calling thread gets one task, because a task owns a transaction."""

    def __init__(self):
        self._callers = threading.local()
        self._tasks = []  # The loop holds tasks weakly, and a caller's thread may end before it does.
        self._unhandled = []
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._main(started)), daemon=True)
        self._thread.start()
        self._loop, self._stop = started.result()

    def run(self, function, /, *args, **kwargs):
        """Call `function` in this thread's task, and await its result if that is awaitable."""
        if not hasattr(self._callers, "task"):
            self._callers.inbox = asyncio.Queue()
            self._callers.task = asyncio.run_coroutine_threadsafe(_serve(self._callers.inbox), self._loop)
            self._tasks.append(self._callers.task)
        outcome = Future()
        self._loop.call_soon_threadsafe(self._callers.inbox.put_nowait, (function, args, kwargs, outcome))
        try:
            return outcome.result()
        finally:
            if not outcome.done():  # The test timed out; its teardown must not queue behind the stuck call.
                self._callers.task.cancel()
                del self._callers.task

    def call(self, function, /, *args, **kwargs):
        """Like `run`, with proxies unwrapped on the way in and async objects wrapped on the way out."""
        args = [unwrap(value) for value in args]
        kwargs = {name: unwrap(value) for name, value in kwargs.items()}
        return self.wrap(self.run(function, *args, **kwargs))

    def wrap(self, value):
        if type(value) is list and any(map(_is_async, value)):
            return [self.wrap(item) for item in value]
        return Blocking(value, self) if _is_async(value) else value

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)
        assert not self._thread.is_alive(), "a task or an executor thread outlived the test"
        assert not self._unhandled, f"the event loop reported errors: {self._unhandled}"

    async def _main(self, started):
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_exception_handler(lambda _, context: self._unhandled.append(context))
        started.set_result((loop, stop))
        await stop.wait()


async def _serve(inbox):
    while True:
        function, args, kwargs, outcome = await inbox.get()
        try:
            value = function(*args, **kwargs)
            outcome.set_result(await value if inspect.isawaitable(value) else value)
        except BaseException as error:
            outcome.set_exception(error)
            if asyncio.current_task().cancelling():
                raise


async def cancel_after(turns, coroutine):
    """Cancel the call after some turns of the loop. Its result if it finished all the same, else None."""
    task = asyncio.create_task(coroutine)
    for turn in range(turns):
        await asyncio.sleep(0.0002 if turn % 4 == 3 else 0)
    task.cancel()
    await asyncio.wait([task])  # Not `await task`, which would hide a cancellation of the test itself.
    return None if task.cancelled() else task.result()


class Blocking:
    """The sync face of an async object."""

    def __init__(self, target, loop):
        vars(self).update(_target=target, _loop=loop)

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if not inspect.ismethod(value):
            return self._loop.wrap(value)

        def method(*args, **kwargs):
            if _is_ours(self._target):
                args = [self._as_async_callback(argument) for argument in args]
                kwargs = {key: self._as_async_callback(argument) for key, argument in kwargs.items()}
            return self._loop.call(value, *args, **kwargs)

        return method

    def __setattr__(self, name, value):
        setattr(self._target, name, value)

    def __enter__(self):
        return self._loop.call(self._target.__aenter__)

    def __exit__(self, *exc_info):
        return self._loop.run(self._target.__aexit__, *exc_info)

    def __iter__(self):
        return self._loop.call(aiter, self._target)

    def __next__(self):
        try:
            return self._loop.call(anext, self._target)
        except StopAsyncIteration:
            raise StopIteration from None

    def __eq__(self, other):
        return self._target == unwrap(other)

    def __hash__(self):
        return hash(self._target)

    def __repr__(self):
        return repr(self._target)

    def _as_async_callback(self, value):
        """A sync callback runs in a thread, from where it can use its proxied arguments."""
        if not inspect.isroutine(value) or inspect.iscoroutinefunction(value):
            return value

        async def callback(*args):
            return await asyncio.to_thread(value, *map(self._loop.wrap, args))

        return callback


def unwrap(value):
    """The real object behind a proxy. Anything else, a payload above all, passes through untouched."""
    if isinstance(value, Blocking):
        return value._target
    if type(value) in (list, tuple) and any(isinstance(item, Blocking) for item in value):
        return type(value)(map(unwrap, value))
    return value


def _is_ours(value):
    return type(value).__module__.startswith("alkstore")


def _is_async(value):
    kind = type(value)
    if _is_ours(value) and kind.__name__.startswith("Async"):
        return True
    return hasattr(kind, "__aenter__") or hasattr(kind, "__aiter__")
