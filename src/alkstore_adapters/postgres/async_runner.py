"""Runs operations on pooled connections, from asyncio."""

import asyncio
from functools import partial
from typing import Any, TypeVar

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.scripts import aplay
from alkstore_adapters.postgres.borrowed import arun_borrowed
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import AsyncConnection
from alkstore_adapters.postgres.hints import Hints
from alkstore_adapters.postgres.plays import UserTransaction, by_itself
from alkstore_adapters.postgres.pool import AsyncPool
from alkstore_domain.ports.runner import Op, Rows

T = TypeVar("T")


class AsyncPostgresRunner:
    def __init__(self, connector: Connector, hub: Hub, hints: Hints, pool_size: int) -> None:
        self._connector = connector
        self._hub = hub
        self._hints = hints
        self._new_pool = partial(AsyncPool, connector, hub, pool_size)
        self._pool = self._new_pool()

    async def run(self, op: Op[T]) -> T:
        pool = self._own_pool()
        connection = await pool.acquire()
        try:
            return await aplay(by_itself(op, connection, self._connector, self._hints), connection.run)
        finally:
            pool.release(connection)

    async def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._hub.check_open()
        return await arun_borrowed(
            self._connector.encoding.fit(op), connection, self._hints, pooler=self._connector.pooler
        )

    async def begin(self) -> "AsyncPostgresSession":
        pool = self._own_pool()
        connection = await pool.acquire()
        transaction = UserTransaction(connection, self._connector, pool, self._hub, self._hints)
        try:
            await aplay(transaction.begin(), connection.run)
        except BaseException:
            pool.release(connection)
            raise
        return AsyncPostgresSession(transaction, connection, pool)

    def close(self) -> None:
        self._pool.close()

    def after_fork_in_child(self) -> None:
        self._pool.disown()
        self._pool = self._new_pool()

    def _own_pool(self) -> AsyncPool:
        self._hub.check_open()  # first, because it replaces the pool if it notices a fork
        return self._pool


class AsyncPostgresSession:
    def __init__(self, transaction: UserTransaction, connection: AsyncConnection, pool: AsyncPool) -> None:
        self._transaction = transaction
        self._connection = connection
        self._pool = pool
        self._one_call_at_a_time = asyncio.Lock()

    async def run(self, op: Op[T]) -> T:
        async with self._one_call_at_a_time:
            return await aplay(self._transaction.run(op), self._connection.run)

    async def execute(self, sql: str, params: Any) -> Rows:
        async with self._one_call_at_a_time:
            with self._transaction.users_statement():
                cursor = await self._connection.execute(sql, params, prepare=False)
                return [] if cursor.description is None else await cursor.fetchall()

    async def end(self, *, commit: bool) -> None:
        try:
            async with self._one_call_at_a_time:
                await aplay(self._transaction.end(commit=commit), self._connection.run)
        finally:
            self._pool.release(self._connection)
