"""The two ways to run operations and flows: blocking, and from asyncio."""

import _thread
import asyncio
import inspect
import weakref
from contextlib import suppress
from types import GeneratorType
from typing import Any, Generic, TypeVar

from alkstore_app.runtime.events import AsyncAutoResetEvent, AutoResetEvent, StopEvent
from alkstore_app.runtime.procedures import Call, Procedure, Sleep, Subscribe, Undo
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.runtime.same_database import SameDatabaseCheck
from alkstore_app.runtime.transaction import AsyncTransaction, Transaction
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Wakeups
from alkstore_domain.store.settings import Settings

T = TypeVar("T")
B = TypeVar("B", AutoResetEvent, AsyncAutoResetEvent)

# Nothing announces that a test clock has moved, so the waiters that depend on it look often.
_TEST_CLOCK_POLL_S = 0.02
_LONGEST_SLEEP_S = 60.0
_UNDO_WAIT_S = 2.0


class _Waiter(Generic[B]):
    """One flow's subscriptions. A flow that never waits makes none of this."""

    def __init__(self, runtime: "BaseRuntime", bell: B) -> None:
        self.bell: B = bell
        self._runtime = runtime
        self._source: Wakeups | None = None
        self._switch: StopEvent | None = None

    def subscribe(self, request: Subscribe) -> float:
        self.unsubscribe()
        self._source = request.source or self._runtime.engine.wakeups
        self._source.subscribe(request.topics, self.bell.ring)
        return self._source.first_poll_s

    def unsubscribe(self) -> None:
        if self._source is not None:
            self._source.unsubscribe(self.bell.ring)
            self._source = None
        if self._switch is not None:
            self._switch.unwatch(self.bell.ring)
            self._switch = None

    def sleep_s(self, request: Sleep) -> float:
        engine = self._runtime.engine
        engine.check_open()
        if request.switch is not None:
            self._switch = request.switch
            self._switch.watch(self.bell.ring)
        seconds = min(request.seconds, _LONGEST_SLEEP_S)
        return self._runtime.until_clock_may_move(seconds) if self._source is engine.wakeups else seconds


class BaseRuntime:
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        """`overrides` says that the store stands in for an app's usual one, as in a test."""
        self._same_database = SameDatabaseCheck(engine, overrides=overrides)
        self.engine = engine
        self.ports = engine.ports
        self.settings = settings
        self.renewer = Renewer(engine)
        # On a new thread, because the collector may run on one that holds a lock which closing needs.
        self._close_if_dropped = weakref.finalize(self, _thread.start_new_thread, _close, (engine, self.renewer))
        self._close_if_dropped.atexit = False

    def until_clock_may_move(self, seconds: float) -> float:
        return seconds if self.settings.clock is None else min(seconds, _TEST_CLOCK_POLL_S)

    def check_callable(self, label: str, function: object) -> None:
        if not callable(function):
            raise InvalidArgument(f"{label} must be a function, not {type(function).__name__}")

    def _close(self) -> None:
        self._close_if_dropped.detach()
        _close(self.engine, self.renewer)


def _close(engine: Engine, renewer: Renewer) -> None:
    engine.close()
    renewer.stop()


class Runtime(BaseRuntime):
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        super().__init__(engine, settings, overrides=overrides)
        self.runner = engine.runner()

    def run(self, op: Op[T], tx: object = None) -> T:
        if tx is None:
            return self.runner.run(op)
        if isinstance(tx, Transaction):
            return tx._run(op, self.engine)
        return self.runner.run_borrowed(self._same_database.before(op, tx), tx)

    def drive(self, flow: Procedure[T]) -> T:
        waiter = None
        try:
            step = next(flow)
            while True:
                try:
                    if isinstance(step, GeneratorType):
                        reply = self.runner.run(step)
                    else:
                        reply = self._serve(step, waiter := waiter or _Waiter(self, AutoResetEvent()))
                except BaseException as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            if waiter is not None:
                waiter.unsubscribe()

    def _serve(self, request: object, waiter: _Waiter[AutoResetEvent]) -> Any:
        match request:
            case Subscribe():
                return waiter.subscribe(request)
            case Sleep():
                return waiter.bell.wait(waiter.sleep_s(request))
            case Call(function):
                if inspect.iscoroutine(returned := function()):
                    returned.close()
                    raise InvalidArgument("a sync store cannot await an async function; use alkstore.aopen")
                return returned
            case Undo(op):
                with suppress(AlkstoreError):  # then it lapses, as it would after a crash
                    self.runner.run(op)
        return None

    def check_callable(self, label: str, function: object) -> None:
        super().check_callable(label, function)
        if inspect.iscoroutinefunction(function):
            raise InvalidArgument(f"{label} is async, which a sync store cannot await; use alkstore.aopen")

    def close(self) -> None:
        self._close()


class AsyncRuntime(BaseRuntime):
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        super().__init__(engine, settings, overrides=overrides)
        self.runner = engine.async_runner()
        self._undoing: set[asyncio.Task[None]] = set()
        self.is_open = False
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        """An app's store is made without awaiting, so its first call does this."""
        async with self._opening:
            if not self.is_open:
                await asyncio.to_thread(self.engine.open)
                self.is_open = True

    async def run(self, op: Op[T], tx: object = None) -> T:
        if not self.is_open:
            await self.open()
        if tx is None:
            return await self.runner.run(op)
        if isinstance(tx, AsyncTransaction):
            return await tx._run(op, self.engine)
        return await self.runner.run_borrowed(self._same_database.before(op, tx), tx)

    async def drive(self, flow: Procedure[T]) -> T:
        if not self.is_open:
            await self.open()
        waiter = None
        try:
            step = next(flow)
            while True:
                try:
                    if isinstance(step, GeneratorType):
                        reply = await self.runner.run(step)
                    else:
                        reply = await self._serve(step, waiter := waiter or _Waiter(self, AsyncAutoResetEvent()))
                except BaseException as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            if waiter is not None:
                waiter.unsubscribe()

    async def _serve(self, request: object, waiter: _Waiter[AsyncAutoResetEvent]) -> Any:
        match request:
            case Subscribe():
                return waiter.subscribe(request)
            case Sleep():
                return await waiter.bell.wait(waiter.sleep_s(request))
            case Call(function):
                returned = function()
                return await returned if inspect.isawaitable(returned) else returned
            case Undo(op):
                # A task outlasts further cancels, and a slow database does not hold the caller.
                task = asyncio.create_task(self._undo(op))
                self._undoing.add(task)
                task.add_done_callback(self._undoing.discard)
                await asyncio.wait([task], timeout=_UNDO_WAIT_S)
        return None

    async def _undo(self, op: Op[Any]) -> None:
        with suppress(AlkstoreError):
            await self.runner.run(op)

    async def close(self) -> None:
        try:
            if self._undoing:
                await asyncio.wait(self._undoing, timeout=_UNDO_WAIT_S)
        finally:
            await asyncio.to_thread(self.close_blocking)

    def close_blocking(self) -> None:
        self._close()
        self.runner.close()
