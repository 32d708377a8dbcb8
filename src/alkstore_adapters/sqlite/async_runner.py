"""Runs operations from asyncio, each on one thread from start to end."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from attrs import frozen

from alkstore_adapters.sqlite.borrowed import arun_borrowed
from alkstore_adapters.sqlite.runner import Done, SqliteRunner, SqliteTransaction, advance, is_read, self_deadlock
from alkstore_adapters.sqlite.substrate.errors import LockTimeout
from alkstore_adapters.sqlite.substrate.file import Deadline
from alkstore_domain.ports.runner import Op, Rows

T = TypeVar("T")

# An interrupt that comes before its statement has started is lost.
_INTERRUPT_AGAIN_S = 0.01


class _Threads:
    """What one process needs to run operations off the loop. None of it survives a fork."""

    def __init__(self, readers: int) -> None:
        self.process = os.getpid()
        self.reading = ThreadPoolExecutor(readers, "alkstore-reader")
        self.writing = ThreadPoolExecutor(1, "alkstore-writer")
        # Writers wait here, on the loop. If they waited in the thread, they would block the open transaction's calls.
        self.writer_lock = asyncio.Lock()
        self.transaction_task: asyncio.Task[Any] | None = None
        self.closing = False

    def unlock_writer(self) -> None:
        self.transaction_task = None
        self.writer_lock.release()
        if self.closing:
            self.writing.shutdown(wait=False)


class AsyncSqliteRunner:
    def __init__(self, runner: SqliteRunner) -> None:
        self._runner = runner
        self._current = _Threads(len(runner.readers.connections))

    async def run(self, op: Op[T]) -> T:
        runner, threads = self._runner, self._threads()
        deadline = runner.file.deadline()
        step = advance(op)
        if is_read(step):
            step = await _in_thread(threads.reading, partial(runner.read, op, step, deadline), deadline.expire)
        if type(step) is not Done:
            await self._lock_writer(threads, deadline)
            try:
                step = await _in_thread(threads.writing, partial(runner.write, op, step, deadline), deadline.expire)
            finally:
                threads.unlock_writer()
        result: T = step.value
        return result

    async def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._runner.check_before_borrowing()
        return await arun_borrowed(op, connection)

    async def begin(self) -> "AsyncSqliteTransaction":
        runner, threads = self._runner, self._threads()
        deadline = runner.file.deadline()
        await self._lock_writer(threads, deadline)
        try:
            transaction = await _in_thread(threads.writing, partial(runner.open_transaction, deadline), deadline.expire)
        except BaseException:
            if runner.in_transaction:  # cancelled just as it began. With nothing to undo, this does not block.
                runner.close_transaction()
            threads.unlock_writer()
            raise
        threads.transaction_task = asyncio.current_task()
        return AsyncSqliteTransaction(transaction, threads, runner)

    def close(self) -> None:
        """Lets the threads go. The engine closes the connections."""
        threads = self._current
        threads.closing = True
        threads.reading.shutdown(wait=False)
        if not threads.writer_lock.locked():
            threads.writing.shutdown(wait=False)

    def _threads(self) -> _Threads:
        self._runner.lifecycle.check_open()
        if self._current.process != os.getpid():
            self._current = _Threads(len(self._runner.readers.connections))
        return self._current

    async def _lock_writer(self, threads: _Threads, deadline: Deadline) -> None:
        if threads.transaction_task is not None and threads.transaction_task is asyncio.current_task():
            raise self_deadlock("task")
        try:
            async with asyncio.timeout(deadline.left()):
                await threads.writer_lock.acquire()
        except TimeoutError:
            raise self._runner.explain(LockTimeout("another task of this store kept the connection")) from None
        if threads.closing:
            threads.unlock_writer()
            self._runner.lifecycle.check_open()


@frozen
class AsyncSqliteTransaction:
    _transaction: SqliteTransaction
    _threads: _Threads
    _runner: SqliteRunner

    async def run(self, op: Op[T]) -> T:
        return await self._call(partial(self._transaction.run, op))

    async def execute(self, sql: str, params: Any) -> Rows:
        return await self._call(partial(self._transaction.execute, sql, params), self._runner.writer.interrupt)

    async def end(self, *, commit: bool) -> None:
        try:
            await self._call(partial(self._transaction.end, commit=commit))
        finally:
            self._threads.unlock_writer()

    async def _call(self, work: Callable[[], T], interrupt: Callable[[], None] | None = None) -> T:
        if self._threads.process != os.getpid():
            return work()  # a forked child has no writer thread, and this only raises `Closed`
        return await _in_thread(self._threads.writing, work, interrupt)


async def _in_thread(executor: ThreadPoolExecutor, work: Callable[[], T], interrupt: Callable[[], None] | None) -> T:
    """A thread cannot be cancelled. So a cancelled caller interrupts it, and waits until it has stopped."""
    loop = asyncio.get_running_loop()
    finished: asyncio.Future[None] = loop.create_future()

    def set_finished() -> None:
        if not finished.done():
            finished.set_result(None)

    def notify_loop(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(set_finished)

    running = executor.submit(work)
    running.add_done_callback(notify_loop)
    try:
        await finished
    except asyncio.CancelledError:
        while not running.done():
            if interrupt is not None:
                interrupt()
            finished = loop.create_future()
            with suppress(asyncio.CancelledError):
                await asyncio.wait([finished], timeout=_INTERRUPT_AGAIN_S)
        raise
    return running.result()
