"""Runs operations from asyncio, by handing each whole to a thread."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.places import AsyncPlaces
from alkstore_adapters.sqlite.borrowed import arun_borrowed
from alkstore_adapters.sqlite.runner import (
    Finished,
    SqliteRunner,
    SqliteSession,
    advance,
    is_read,
    self_deadlock,
)
from alkstore_adapters.sqlite.substrate.errors import Contended
from alkstore_adapters.sqlite.substrate.file import Patience
from alkstore_domain.ports.runner import Op, Rows

T = TypeVar("T")

# An interrupt that comes before its statement has started is lost.
_HURRY_AGAIN_S = 0.01


class _Threads:
    """What one process needs to run operations off the loop. None of it survives a fork."""

    def __init__(self, readers: int) -> None:
        self.process = os.getpid()
        self.reading = ThreadPoolExecutor(readers, "alkstore-reader")
        self.writing = ThreadPoolExecutor(1, "alkstore-writer")
        # Writers queue here, on the loop. In the thread they would block the open transaction's own calls.
        self.turn = AsyncPlaces(1)
        self.session_task: asyncio.Task[Any] | None = None


class AsyncSqliteRunner:
    def __init__(self, runner: SqliteRunner, hub: Hub) -> None:
        self._runner = runner
        self._hub = hub
        self._current = _Threads(len(runner.readers.slots))
        self._closing = False

    async def run(self, op: Op[T]) -> T:
        runner, threads = self._runner, self._threads()
        patience = runner.file.patience()
        step = advance(op)
        if is_read(step):
            step = await _hop(threads.reading, partial(runner.read, op, step, patience), patience.give_up)
        if type(step) is not Finished:
            await self._take_turn(threads, patience)
            try:
                step = await _hop(threads.writing, partial(runner.write, op, step, patience), patience.give_up)
            finally:
                self._end_turn(threads)
        result: T = step.value
        return result

    async def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._runner.check_before_borrowing()
        return await arun_borrowed(op, connection)

    async def begin(self) -> "AsyncSqliteSession":
        runner, threads = self._runner, self._threads()
        patience = runner.file.patience()
        await self._take_turn(threads, patience)
        try:
            session = await _hop(threads.writing, partial(runner.open_session, patience), patience.give_up)
        except BaseException:
            if runner.in_session:  # cancelled just as it began. With nothing to undo, this does not block.
                runner.close_session()
            self._end_turn(threads)
            raise
        threads.session_task = asyncio.current_task()
        return AsyncSqliteSession(session, threads, partial(self._end_turn, threads), runner)

    def close(self) -> None:
        """Lets the threads go. The engine closes the connections."""
        self._closing = True
        threads = self._current
        threads.reading.shutdown(wait=False)
        if threads.turn.is_unused():
            threads.writing.shutdown(wait=False)

    def _threads(self) -> _Threads:
        self._hub.check_open()
        if self._current.process != os.getpid():
            self._current = _Threads(len(self._runner.readers.slots))
        return self._current

    async def _take_turn(self, threads: _Threads, patience: Patience) -> None:
        if threads.session_task is not None and threads.session_task is asyncio.current_task():
            raise self_deadlock("task")
        if not await threads.turn.take(patience.left()):
            raise self._runner.explain(Contended("another task of this store kept the connection"))
        if self._closing:
            self._end_turn(threads)
            self._hub.check_open()

    def _end_turn(self, threads: _Threads) -> None:
        threads.session_task = None
        threads.turn.give_back()
        if self._closing:
            threads.writing.shutdown(wait=False)


class AsyncSqliteSession:
    def __init__(
        self, session: SqliteSession, threads: _Threads, end_turn: Callable[[], None], runner: SqliteRunner
    ) -> None:
        self._session = session
        self._threads = threads
        self._end_turn = end_turn
        self._runner = runner

    async def run(self, op: Op[T]) -> T:
        return await self._call(partial(self._session.run, op))

    async def execute(self, sql: str, params: Any) -> Rows:
        return await self._call(partial(self._session.execute, sql, params), self._runner.writer.interrupt)

    async def end(self, *, commit: bool) -> None:
        try:
            await self._call(partial(self._session.end, commit=commit))
        finally:
            self._end_turn()

    async def _call(self, work: Callable[[], T], hurry: Callable[[], None] | None = None) -> T:
        if self._threads.process != os.getpid():
            return work()  # a forked child has no writer thread, and this only raises `Closed`
        return await _hop(self._threads.writing, work, hurry)


async def _hop(executor: ThreadPoolExecutor, work: Callable[[], T], hurry: Callable[[], None] | None) -> T:
    """A thread cannot be cancelled. So a cancelled caller hurries it, and stays until it has stopped."""
    loop = asyncio.get_running_loop()
    arrived: asyncio.Future[None] = loop.create_future()

    def announce() -> None:
        if not arrived.done():
            arrived.set_result(None)

    def hand_back(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(announce)

    running = executor.submit(work)
    running.add_done_callback(hand_back)
    try:
        await arrived
    except asyncio.CancelledError:
        while not running.done():
            if hurry is not None:
                hurry()
            arrived = loop.create_future()
            with suppress(asyncio.CancelledError):
                await asyncio.wait([arrived], timeout=_HURRY_AGAIN_S)
        raise
    return running.result()
