"""The two ways to run operations and flows: blocking, and from asyncio."""

import _thread
import asyncio
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from alkstore_app.bells import AsyncBell, Bell
from alkstore_app.flows import Flow, Sleep, Subscribe
from alkstore_app.transactions import AsyncTransaction, Transaction
from alkstore_domain.errors import DatabaseError
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.running import Op
from alkstore_domain.settings import Settings

T = TypeVar("T")

# Nothing announces that a test clock has moved, so its waiters look often.
_TEST_CLOCK_POLL_S = 0.02
_CLEANUP_WAIT_S = 2.0


class BaseShell:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.ports = engine.ports
        self.settings = settings
        # On a new thread, because the collector may run on one that holds a lock which closing needs.
        self._close_if_dropped = weakref.finalize(self, _thread.start_new_thread, engine.close, ())
        self._close_if_dropped.atexit = False
        self._longest_sleep_s = float("inf") if settings.clock is None else _TEST_CLOCK_POLL_S

    def _subscribe(self, request: Subscribe, bell: Bell | AsyncBell) -> float:
        self.engine.wakeups.subscribe(request.topics, bell.ring)
        return self.engine.wakeups.first_poll_s


class Shell(BaseShell):
    def __init__(self, engine: Engine, settings: Settings) -> None:
        super().__init__(engine, settings)
        self.runner = engine.runner()

    def run(self, op: Op[T], tx: object = None) -> T:
        if tx is None:
            return self.runner.run(op)
        if isinstance(tx, Transaction):
            return tx._run(op, self.engine)
        return self.runner.run_borrowed(op, tx)

    def drive(self, flow: Flow[T]) -> T:
        bell = None
        reply: Any
        try:
            step = next(flow)
            while True:
                if isinstance(step, Subscribe):
                    reply = self._subscribe(step, bell := bell or Bell())
                elif isinstance(step, Sleep):
                    self.engine.check_open()
                    reply = (bell or Bell()).wait(min(step.seconds, self._longest_sleep_s))
                else:
                    try:
                        reply = self.runner.run(step)
                    except DatabaseError as error:
                        step = flow.throw(error)
                        continue
                step = flow.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            if bell is not None:
                self.engine.wakeups.unsubscribe(bell.ring)

    def close(self) -> None:
        self._close_if_dropped.detach()
        self.engine.close()


class AsyncShell(BaseShell):
    def __init__(self, engine: Engine, settings: Settings) -> None:
        super().__init__(engine, settings)
        self.runner = engine.async_runner()
        self._cleanups: set[asyncio.Task[None]] = set()

    async def run(self, op: Op[T], tx: object = None) -> T:
        if tx is None:
            return await self.runner.run(op)
        if isinstance(tx, AsyncTransaction):
            return await tx._run(op, self.engine)
        return await self.runner.run_borrowed(op, tx)

    async def drive(self, flow: Flow[T]) -> T:
        bell = None
        reply: Any
        try:
            step = next(flow)
            while True:
                if isinstance(step, Subscribe):
                    reply = self._subscribe(step, bell := bell or AsyncBell())
                elif isinstance(step, Sleep):
                    self.engine.check_open()
                    reply = await (bell or AsyncBell()).wait(min(step.seconds, self._longest_sleep_s))
                else:
                    try:
                        reply = await self.runner.run(step)
                    except DatabaseError as error:
                        step = flow.throw(error)
                        continue
                step = flow.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            if bell is not None:
                self.engine.wakeups.unsubscribe(bell.ring)

    async def clean_up(self, cleanup: Coroutine[Any, Any, None]) -> None:
        """For a cancelled call. The work outlasts further cancels, and a slow database does not hold the caller."""
        task = asyncio.create_task(cleanup)
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)
        await asyncio.wait([task], timeout=_CLEANUP_WAIT_S)

    async def close(self) -> None:
        try:
            if self._cleanups:
                await asyncio.wait(self._cleanups, timeout=_CLEANUP_WAIT_S)
        finally:
            try:
                self._close_if_dropped.detach()
                await asyncio.to_thread(self.engine.close)
            finally:
                self.runner.close()
