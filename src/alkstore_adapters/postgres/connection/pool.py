"""Connections for reuse. There are no background threads or tasks: whoever needs a connection makes it."""

import asyncio
import itertools
import queue
import select
import time
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import psycopg
from psycopg.pq import TransactionStatus

from alkstore_adapters.common.forking import leak
from alkstore_adapters.common.waiters import Lifecycle
from alkstore_adapters.postgres.connection.base import AsyncConnection, Connection
from alkstore_adapters.postgres.connection.factory import Calls, ConnectionFactory
from alkstore_adapters.postgres.errors import first_line
from alkstore_domain.errors import Busy
from alkstore_domain.ports.runner import adrive, drive

C = TypeVar("C", Connection, AsyncConnection)

_RECONNECT_EVERY_S = 0.2
# A connection that was used this recently is not checked, since its server could just as well stop after the check.
_FRESH_S = 0.0005


class _Permits:
    """A semaphore. `threading.Semaphore` is written in Python, and takes ten times as long."""

    def __init__(self, size: int) -> None:
        self._unused = itertools.repeat(True, size)
        # The class is looked up now, because gevent may have patched `queue` since this module was imported.
        self._returned: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def acquire(self, timeout: float) -> bool:
        try:
            return next(self._unused, False) or self._returned.get(timeout=timeout)
        except queue.Empty:
            return False

    def release(self) -> None:
        self._returned.put(True)


class BasePool(Generic[C]):
    """The last connection to come back is the next to go out, so that a light load uses only a few."""

    semaphore: ClassVar[type[Any]] = _Permits

    def __init__(self, factory: ConnectionFactory, lifecycle: Lifecycle, size: int) -> None:
        self.factory = factory
        self.lifecycle = lifecycle
        self.inherited = False
        self._size = size
        self._permits = self.semaphore(size)
        self._idle: list[C] = []
        self._all: set[C] = set()
        self._closed = False

    def release(self, connection: C) -> None:
        if self.inherited:
            return
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            connection.replication.was_cancelled = False
            connection.released_at = time.monotonic()
            self._idle.append(connection)
            if self._closed:
                self.close()
        else:
            self._discard(connection)
        self._permits.release()

    def close(self) -> None:
        self._closed = True
        while (connection := self._pop()) is not None:
            self._discard(connection)

    def replacement(self) -> Self:
        """A new pool, for a forked child. This one's connections are the parent's, to use and to close."""
        self.inherited, self._idle = True, []
        leak(list(self._all))
        return type(self)(self.factory, self.lifecycle, self._size)

    def _pop(self) -> C | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take_idle(self) -> C | None:
        while (connection := self._pop()) is not None:
            # A server writes to an idle connection only to close it, so this finds a restart without a round trip.
            now = time.monotonic()
            if now < connection.reuse_until and (
                now < connection.released_at + _FRESH_S or not _is_readable(connection.pgconn.socket)
            ):
                return connection
            self._discard(connection)
        return None

    def _connect(self, connect: Callable[[], Any], sleep: Callable[[float], Any], deadline: float) -> Calls[C]:
        while (connection := self._take_idle()) is None:
            self.lifecycle.check_open()  # the store may have closed during the wait for a permit
            try:
                self._all.add(connected := (yield connect))
                return cast(C, connected)
            except psycopg.Error as error:
                self.lifecycle.check_open()
                if (left := deadline - time.monotonic()) <= 0:
                    cause = first_line(error)
                    raise Busy(f"cannot reach Postgres ({cause}), and nothing was written; try again") from error
                yield partial(sleep, min(left, _RECONNECT_EVERY_S))
        return connection

    def _discard(self, connection: C) -> None:
        self._all.discard(connection)
        connection.pgconn.finish()

    def _exhausted(self) -> Busy:
        self.lifecycle.check_open()
        return Busy(
            f"all {self._size} connections stayed in use for longer than busy_timeout_s, and nothing was written;"
            " try again, or raise pool_size"
        )


class Pool(BasePool[Connection]):
    def acquire(self, within_s: float | None = None) -> Connection:
        deadline = time.monotonic() + (within_s or self.factory.busy_timeout_s)
        if not self._permits.acquire(timeout=self.factory.busy_timeout_s):
            raise self._exhausted()
        try:
            return self._take_idle() or drive(
                self._connect(partial(self.factory.connect, within_s), time.sleep, deadline), call
            )
        except BaseException:
            self._permits.release()
            raise


class AsyncPool(BasePool[AsyncConnection]):
    semaphore = asyncio.Semaphore

    async def acquire(self) -> AsyncConnection:
        deadline = time.monotonic() + self.factory.busy_timeout_s
        try:
            async with asyncio.timeout(self.factory.busy_timeout_s):
                await self._permits.acquire()
        except TimeoutError:
            raise self._exhausted() from None
        try:
            return self._take_idle() or await adrive(
                self._connect(self.factory.aconnect, asyncio.sleep, deadline), call
            )
        except BaseException:
            self._permits.release()
            raise


def _is_readable(socket: int) -> bool:
    poll = select.poll()
    poll.register(socket, select.POLLIN)
    return bool(poll.poll(0))
