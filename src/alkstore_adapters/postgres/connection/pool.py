"""Connections for reuse. There are no background threads or tasks: whoever needs a connection makes it."""

import asyncio
import select
import threading
import time
from typing import Generic, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from alkstore_adapters.common.forking import keep_for_ever
from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.places import AsyncPlaces
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import AsyncConnection, Connection
from alkstore_adapters.postgres.errors import first_line
from alkstore_domain.errors import Busy

C = TypeVar("C", Connection, AsyncConnection)


class _Shelf(Generic[C]):
    """The idle connections. The last one back is the next one out, so few stay warm."""

    def __init__(self, connector: Connector, hub: Hub, size: int) -> None:
        self.inherited = False
        self._connector = connector
        self._hub = hub
        self._size = size
        self._idle: list[C] = []
        self._all: set[C] = set()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        while (connection := self._pop()) is not None:
            self._discard(connection)

    def disown(self) -> None:
        """In a forked child: the connections are the parent's, to use and to close."""
        self.inherited = True
        self._idle = []
        keep_for_ever(list(self._all))

    def _pop(self) -> C | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take_live(self) -> C | None:
        self._hub.check_open()  # it may have closed during the wait for a place
        while (connection := self._pop()) is not None:
            # An idle server speaks only to say goodbye, so this finds a restart without a round trip.
            if time.monotonic() < connection.reuse_until and not is_readable(connection.pgconn.socket):
                return connection
            self._discard(connection)
        return None

    def _put_back(self, connection: C) -> None:
        if connection.pgconn.transaction_status != TransactionStatus.IDLE:
            self._discard(connection)
            return
        self._idle.append(connection)
        if self._closed:
            self.close()

    def _discard(self, connection: C) -> None:
        self._all.discard(connection)
        connection.pgconn.finish()

    def _exhausted(self) -> Busy:
        self._hub.check_open()
        return Busy(
            f"all {self._size} connections stayed in use for longer than busy_timeout_s, and nothing was written;"
            " try again, or raise pool_size"
        )

    def _pause_after(self, error: psycopg.Error, deadline: float) -> float:
        self._hub.check_open()
        left = deadline - time.monotonic()
        if left <= 0:
            raise Busy(f"cannot reach Postgres ({first_line(error)}), and nothing was written; try again") from error
        return min(left, 0.2)


class Pool(_Shelf[Connection]):
    def __init__(self, connector: Connector, hub: Hub, size: int) -> None:
        super().__init__(connector, hub, size)
        self._places = threading.Semaphore(size)

    def acquire(self, connect_within_s: float | None = None) -> Connection:
        self._hub.check_open()
        deadline = time.monotonic() + (connect_within_s or self._connector.busy_timeout_s)
        if not self._places.acquire(timeout=self._connector.busy_timeout_s):
            raise self._exhausted()
        try:
            while (connection := self._take_live()) is None:
                try:
                    connection = self._connector.connect(connect_within_s)
                except psycopg.Error as error:
                    time.sleep(self._pause_after(error, deadline))
                else:
                    self._all.add(connection)
                    break
        except BaseException:
            self._places.release()
            raise
        return connection

    def release(self, connection: Connection) -> None:
        if not self.inherited:
            self._put_back(connection)
            self._places.release()


class AsyncPool(_Shelf[AsyncConnection]):
    def __init__(self, connector: Connector, hub: Hub, size: int) -> None:
        super().__init__(connector, hub, size)
        self._places = AsyncPlaces(size)

    async def acquire(self) -> AsyncConnection:
        self._hub.check_open()
        deadline = time.monotonic() + self._connector.busy_timeout_s
        if not await self._places.take(self._connector.busy_timeout_s):
            raise self._exhausted()
        try:
            while (connection := self._take_live()) is None:
                try:
                    connection = await self._connector.aconnect()
                except psycopg.Error as error:
                    await asyncio.sleep(self._pause_after(error, deadline))
                else:
                    self._all.add(connection)
                    break
        except BaseException:
            self._places.give_back()
            raise
        return connection

    def release(self, connection: AsyncConnection) -> None:
        if not self.inherited:
            self._put_back(connection)
            self._places.give_back()


def is_readable(socket: int) -> bool:
    if not hasattr(select, "poll"):  # Windows
        return bool(select.select([socket], [], [], 0)[0])
    poll = select.poll()
    poll.register(socket, select.POLLIN)
    return bool(poll.poll(0))
