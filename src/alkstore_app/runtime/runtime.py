"""The two ways to run operations and procedures: blocking, and from asyncio."""

import _thread
import inspect
import time
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from types import GeneratorType
from typing import Any, Generic, TypeVar

from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.events import AsyncAutoResetEvent, AutoResetEvent, StopEvent
from alkstore_app.runtime.group_commit import GroupCommit
from alkstore_app.runtime.procedures import BatchWrite, Call, JoinBatch, Procedure, Request, Sleep, Subscribe, Undo
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.runtime.same_database import SameDatabaseCheck
from alkstore_app.runtime.transaction import AsyncTransaction, Transaction, arun_in, run_in
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import AsyncOpenTransaction, Op, adrive, drive, wrong_step
from alkstore_domain.ports.wakeups import Topic, Wakeups
from alkstore_domain.store.settings import Settings
from alkstore_domain.units import Micros, to_micros
from alkstore_domain.values.codec import Codec

T = TypeVar("T")
E = TypeVar("E", AutoResetEvent, AsyncAutoResetEvent)

# Nothing announces that a test clock has moved, so the waiters that depend on it poll often.
_TEST_CLOCK_POLL_S = 0.02
_MAX_SLEEP_S = 60.0
_UNDO_WAIT_S = 2.0


class BaseRuntime:
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        """`overrides` says that the store stands in for an app's usual one, as in a test."""
        self._same_database = SameDatabaseCheck(engine, overrides=overrides)
        self.engine = engine
        self.ports = engine.ports
        self.settings = settings
        self.renewer = Renewer(engine)
        # On a new thread, because the garbage collector may run on one that holds a lock which closing needs.
        self._close_if_dropped = weakref.finalize(self, _thread.start_new_thread, _close, (engine, self.renewer))
        self._close_if_dropped.atexit = False

    @property
    def closed_by_owner(self) -> bool:
        """False while the store is open, and if it closed itself because the database went away."""
        return not self._close_if_dropped.alive

    def codec(self, type_: object = None) -> Codec[Any]:
        return Codec(self.settings.converter, type_)

    def local_micros(self) -> Micros:
        """For durations, with no round trip: only the difference between two readings means anything."""
        clock = self.settings.clock
        return time.monotonic_ns() // 1000 if clock is None else to_micros(clock.now())

    def until_clock_may_move(self, seconds: float) -> float:
        return seconds if self.settings.clock is None else min(seconds, _TEST_CLOCK_POLL_S)

    def close_blocking(self) -> None:
        self._close_if_dropped.detach()
        _close(self.engine, self.renewer)


def _close(engine: Engine, renewer: Renewer) -> None:
    engine.close()
    renewer.stop()


class _Waiter(Generic[E]):
    """One procedure's subscriptions. Most procedures never wait, so its event is made at first use."""

    _source: Wakeups | None = None
    _stop: StopEvent | None = None

    def __init__(self, runtime: BaseRuntime, make_event: Callable[[], E]) -> None:
        self._runtime = runtime
        self._make_event: Callable[[], E] = make_event

    @cached_property
    def event(self) -> E:
        return self._make_event()

    def subscribe(self, request: Subscribe) -> float:
        self.unsubscribe()
        self._source = request.source or self._runtime.engine.wakeups
        self._source.subscribe(request.topics, self._wake)
        return self._source.first_poll_s

    def _wake(self, matched: Collection[Topic]) -> None:
        self.event.set(bool(matched))

    def unsubscribe(self) -> None:
        if self._source is not None:
            self._source.unsubscribe(self._wake)
            self._source = None
        if self._stop is not None:
            self._stop.unwatch(self.event.set)
            self._stop = None

    def sleep_s(self, request: Sleep) -> float:
        engine = self._runtime.engine
        engine.check_open()
        if request.stop is not None:
            self._stop = request.stop
            self._stop.watch(self.event.set)
        seconds = min(request.seconds, _MAX_SLEEP_S)
        return self._runtime.until_clock_may_move(seconds) if self._source is engine.wakeups else seconds


class Runtime(BaseRuntime):
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        super().__init__(engine, settings, overrides=overrides)
        self.runner = engine.runner()

    def run(self, op: Op[T], tx: object = None) -> T:
        if tx is None:
            return self.runner.run(op)
        if isinstance(tx, Transaction):
            return run_in(tx, op, self.engine)
        return self.runner.run_borrowed(self._same_database.before(op, tx), tx)

    def drive(self, procedure: Procedure[T]) -> T:
        waiter = _Waiter(self, AutoResetEvent)
        try:
            return drive(procedure, partial(self._answer, waiter))
        finally:
            waiter.unsubscribe()

    def _answer(self, waiter: _Waiter[AutoResetEvent], request: Request) -> object:
        match request:
            case GeneratorType():
                return self.runner.run(request)
            case Subscribe():
                return waiter.subscribe(request)
            case Sleep():
                return waiter.event.wait(waiter.sleep_s(request))
            case Call(function):
                return function()
            case JoinBatch():
                return False
            case Undo(op):
                with suppress(AlkstoreError):  # then the lease runs out, as it would after a crash
                    self.runner.run(op)
                return None
        raise wrong_step(request)


class AsyncRuntime(BaseRuntime):
    def __init__(self, engine: Engine, settings: Settings, *, overrides: bool = False) -> None:
        super().__init__(engine, settings, overrides=overrides)
        self.runner = engine.async_runner()
        self._undoing: set[asyncio.Task[None]] = set()
        self._group_commits: dict[BatchWrite, GroupCommit] = {}
        self._is_open = False
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        """An app's store is made without awaiting, so its first call does this."""
        async with self._opening:
            if not self._is_open:
                await asyncio.to_thread(self.engine.open)
                self._is_open = True

    async def run(self, op: Op[T], tx: object = None) -> T:
        if not self._is_open:
            await self.open()
        if tx is None:
            return await self.runner.run(op)
        if isinstance(tx, AsyncTransaction):
            return await arun_in(tx, op, self.engine)
        return await self.runner.run_borrowed(self._same_database.before(op, tx), tx)

    async def begin(self) -> AsyncOpenTransaction:
        if not self._is_open:
            await self.open()
        return await self.runner.begin()

    async def drive(self, procedure: Procedure[T]) -> T:
        if not self._is_open:
            await self.open()
        waiter = _Waiter(self, AsyncAutoResetEvent)
        try:
            return await adrive(procedure, partial(self._answer, waiter))
        finally:
            waiter.unsubscribe()

    async def _answer(self, waiter: _Waiter[AsyncAutoResetEvent], request: Request) -> object:
        match request:
            case GeneratorType():
                return await self.runner.run(request)
            case Subscribe():
                return waiter.subscribe(request)
            case Sleep():
                return await waiter.event.wait(waiter.sleep_s(request))
            case Call(function):
                returned = function()
                return await returned if inspect.isawaitable(returned) else returned
            case JoinBatch(write, item):
                if write not in self._group_commits:
                    self._group_commits[write] = GroupCommit(self.runner, partial(write, self.ports))
                return await self._group_commits[write].add(item)
            case Undo(op):
                # A task outlasts further cancels, and a slow database does not hold the caller.
                task = asyncio.create_task(self._undo(op))
                self._undoing.add(task)
                task.add_done_callback(self._undoing.discard)
                return await asyncio.wait([task], timeout=_UNDO_WAIT_S)
        raise wrong_step(request)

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
        super().close_blocking()
        self.runner.close()
