"""Runs operations on pooled connections, blocking or from asyncio."""

from typing import Generic, TypeVar

import psycopg

from alkstore_adapters.common.execution import SqlProgram, program
from alkstore_adapters.postgres.borrowed import arun_borrowed, run_borrowed
from alkstore_adapters.postgres.connection.base import ConnectionState
from alkstore_adapters.postgres.connection.pool import AsyncPool, Pool
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.transactions import AsyncPostgresTransaction, PostgresTransaction
from alkstore_adapters.postgres.wakeups.notifier import WakeNotifier
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")
P = TypeVar("P", Pool, AsyncPool)


class _BaseRunner(Generic[P]):
    def __init__(self, pool: P, notifier: WakeNotifier) -> None:
        self._pool: P = pool
        self._factory = pool.factory
        self._notifier = notifier

    def close(self) -> None:
        self._pool.close()

    def after_fork_in_child(self) -> None:
        self._pool = self._pool.replacement()

    def _open_pool(self) -> P:
        self._pool.lifecycle.check_open()  # this replaces the pool if it notices a fork
        return self._pool

    def _autocommit(self, op: Op[T], connection: ConnectionState) -> SqlProgram[T]:
        """An operation without `ATOMIC` needs no BEGIN or COMMIT, which saves two round trips."""
        topics: set[Topic] = set()
        try:
            result = yield from program(op, "$n", connection.mode.tx, topics)
        except psycopg.Error as error:
            self._factory.note_failure(connection, error)
            raise translate(error) from error
        connection.replication.check()
        if topics:
            yield from self._notifier.after_commit(topics)
        return result


class PostgresRunner(_BaseRunner[Pool]):
    def run(self, op: Op[T]) -> T:
        pool = self._open_pool()
        connection = pool.acquire()
        try:
            return connection.run_program(self._autocommit(op, connection))
        finally:
            pool.release(connection)

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        pool, usual_limit_s = self._open_pool(), self._factory.silence_limit_s
        limit_s = min(silence_limit_s, usual_limit_s)
        connection = pool.acquire(limit_s)
        try:
            connection.silence_limit_s = limit_s
            return connection.run_program(self._autocommit(op, connection))
        finally:
            connection.silence_limit_s = usual_limit_s
            pool.release(connection)

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._pool.lifecycle.check_open()
        return run_borrowed(op, connection, self._notifier, pooler=self._factory.pooler)

    def begin(self) -> PostgresTransaction:
        pool = self._open_pool()
        connection = pool.acquire()
        return connection.run_program(PostgresTransaction(connection, pool, self._notifier).begin())


class AsyncPostgresRunner(_BaseRunner[AsyncPool]):
    async def run(self, op: Op[T]) -> T:
        pool = self._open_pool()
        connection = await pool.acquire()
        try:
            return await connection.run_program(self._autocommit(op, connection))
        finally:
            pool.release(connection)

    async def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._pool.lifecycle.check_open()
        return await arun_borrowed(op, connection, self._notifier, pooler=self._factory.pooler)

    async def begin(self) -> AsyncPostgresTransaction:
        pool = self._open_pool()
        connection = await pool.acquire()
        return await connection.run_program(AsyncPostgresTransaction(connection, pool, self._notifier).begin())
